# A mixed graph: Forest Fires' four danger indices, given the weather.
seed: 0
output: results/mixed
folds: 5

datasets:
  fire:
    path: ../data/fire.csv
    columns: [FFMC, DMC, DC, ISI]
    types: continuous
    covariates: [temp, RH, wind]
    parents:
      ISI: [FFMC] # the spread index is computed from the fine fuel moisture code

models:
  fmog: {}
  gaussian: {} # the same regressions, with Gaussian errors
