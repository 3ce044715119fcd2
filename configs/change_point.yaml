# When did British coal-mining disasters become rarer? One discrete unknown, and two continuous.
seed: 1
target:
  kind: python
  file: models/change_point.py
  low: 1851
  high: 1961
neighborhood: step
