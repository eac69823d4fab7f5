# Experiment II of Silva and Ghahramani: MAP with a product of experts, against the latent variable model by ML.
seed: 0
output: results/yeast
folds: 5

datasets:
  yeast:
    path: ../data/yeast.csv
    columns: [mcg, gvh, alm, mit, vac, nuc]
    types: continuous

graph: # learnt afresh on each training fold
  test: hyppo
  alpha: 0.05
  correction: none

models:
  fmog:
    kind: fmog
    k: 2
    indicators: independent
    margins: none
    estimator: map
    prior: {kind: experts, mean: 0, variance: 1, alpha: 2, beta: 2}
    algorithm: direct
    inference: exact
    init: lvm
    starts: 1
  lvm:
    kind: lvm
    k: 2
    estimator: ml
    starts: 1
