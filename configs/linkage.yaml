# Which records of two files are the same person?
seed: 1
target:
  kind: record_linkage
  left: data/people_a.csv
  right: data/people_b.csv
  id: id
  fields: {given_name: name, surname: name, born: date}
  block_on: [region]
