"""From a config to results: datasets, folds, tasks and the run folder."""
