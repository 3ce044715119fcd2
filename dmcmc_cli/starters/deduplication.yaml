# Which records of one file are the same entity? Run: dmcmc sample THIS_FILE
target:
  kind: deduplication
  data: $data
  id: $id   # null means the row number
  # Each is compared as exact, name, edit, date, number, words or digits. Check that none is missing.
  fields: $fields

# output: {review: true}   # the doubtful pairs, with their values side by side
# With no budget, a run goes on until its answers are precise.
# run: {mcse: 0.01, ess: 1000, max_seconds: 600}
