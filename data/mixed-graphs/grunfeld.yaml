# Five firms' investment, each on its own value and capital, with correlated errors.
datasets:
  grunfeld:
    path: grunfeld.csv
    columns: [inv_gm, inv_ch, inv_ge, inv_we, inv_us]
    parents:
      inv_gm: [val_gm, cap_gm]
      inv_ch: [val_ch, cap_ch]
      inv_ge: [val_ge, cap_ge]
      inv_we: [val_we, cap_we]
      inv_us: [val_us, cap_us]
    graph:
      edges:
        [[inv_gm, inv_ch], [inv_gm, inv_ge], [inv_gm, inv_we], [inv_gm, inv_us], [inv_ch, inv_ge],
         [inv_ch, inv_we], [inv_ch, inv_us], [inv_ge, inv_we], [inv_ge, inv_us], [inv_we, inv_us]]
models:
  gaussian: {kind: gaussian}
