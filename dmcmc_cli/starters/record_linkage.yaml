# Which records of two files are the same entity? Run: dmcmc sample THIS_FILE
target:
  kind: record_linkage
  left: $data
  right: $second
  id: $id   # null means the row number
  # Each is compared as exact, name (Jaro–Winkler) or edit (edit distance).
  # Check that none is missing. With two names: born: {left: dob, right: birth_date, compare: edit}
  fields: $fields
  # block_on: [state]      # fields that every link agrees on; large files need one

# With no budget, a run goes on until its answers are precise.
# run: {mcse: 0.01, ess: 1000, max_seconds: 600}
