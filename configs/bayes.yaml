# The paper's model on Experiment I's tables and folds, by maximum likelihood, MAP and the posterior.
# The LVM here has one start and no prior. scripts/benchmarks/equal_terms.py gives it those of bayes.
seed: 0
output: results/bayes
folds: 5

datasets:
  glass:
    path: ../data/glass.csv
    columns: [RI, Na, Mg, Al, Si, K, Ca, Fe]
    types: continuous
  fire:
    path: ../data/fire.csv
    columns: [FFMC, DMC, DC, ISI, temp, RH, wind]
    types: continuous
  heart:
    path: ../data/heart.csv
    columns: [age, trestbps, chol, thalach, oldpeak]
    types: continuous
  wine:
    path: ../data/wine.csv
    columns: [malic_acid, ash, alcalinity, magnesium, total_phenols, flavanoids, nonflavanoid_phenols]
    types: continuous

graph: # learnt afresh on each training fold
  test: hyppo
  alpha: 0.05
  correction: none

models:
  bayes:
    k: 2
    indicators: independent
    margins: none
    estimator: bayes
    prior: {kind: shrinkage, strength: 20, ridge: 2}
    starts: 32
    chains: 2
    draws: 250
  map: # the mode under the same prior
    k: 2
    indicators: independent
    margins: none
    estimator: map
    prior: {kind: shrinkage, strength: 20, ridge: 2}
    starts: 32
  ml: # as in uci.yaml
    k: 2
    indicators: independent
    margins: none
    estimator: ml
    inference: exact
    init: lvm
    starts: 1
  lvm:
    kind: lvm
    k: 2
    starts: 1
