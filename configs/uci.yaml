# Experiment I of Silva and Ghahramani: maximum likelihood with two levels a column, on four UCI tables.
seed: 0
output: results/uci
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
  fmog: # the bi-directed model
    kind: fmog
    k: 2
    indicators: independent
    margins: none
    estimator: ml
    algorithm: direct
    inference: exact
    init: lvm
    starts: 1
  lvm: # one latent for each clique; with the same starts, it is the fit that fmog continues
    kind: lvm
    k: 2
    starts: 1
  gmm: # an ordinary mixture, which ignores the graph
    kind: gmm
    k: 2
    starts: 5
