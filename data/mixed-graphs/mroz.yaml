# The return to schooling, with the parents' schooling as instruments.
datasets:
  mroz:
    path: mroz.csv
    columns: [educ, lwage]
    parents:
      educ: [motheduc, fatheduc, exper, expersq]
      lwage: [educ, exper, expersq]
    graph:
      edges: [[educ, lwage]]
models:
  gaussian: {kind: gaussian}
