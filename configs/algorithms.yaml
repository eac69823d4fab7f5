# The fitting algorithms side by side: maximum likelihood with two levels a column, from the same start.
seed: 0
output: results/algorithms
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
  yeast:
    path: ../data/yeast.csv
    columns: [mcg, gvh, alm, mit, vac, nuc]
    types: continuous

graph:
  test: hyppo
  alpha: 0.05
  correction: none

models:
  direct: &paper
    kind: fmog
    k: 2
    indicators: independent
    margins: none
    estimator: ml
    algorithm: direct
    inference: exact
    init: lvm
    starts: 1
  icf: {<<: *paper, algorithm: icf}
  relaxed: {<<: *paper, algorithm: relaxed}
  sequential: {<<: *paper, algorithm: sequential}
  budgeted: {<<: *paper, algorithm: relaxed, inference: budgeted, budget: 16}
