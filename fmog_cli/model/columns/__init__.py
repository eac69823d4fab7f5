"""The types of column. Each says which interval of the latent mixture a cell stands for."""
