# Which records of one file are the same person?
seed: 1
target:
  kind: deduplication
  data: data/people.csv
  id: id
  fields: {given_name: name, surname: name, born: date, region: exact}
output: {review: true}
