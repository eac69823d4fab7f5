"""Draw docs/overview.png: the graph and the default fit of five columns of the Wine table."""

from io import BytesIO
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.image import imread
from PIL import Image

from fmog_cli.fitting.planning import resolve
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.model.regression import Arrows
from fmog_cli.model.rows import Rows
from fmog_cli.pipeline.fit import fit_model
from fmog_cli.pipeline.learn_graph import learn_graph
from fmog_cli.report.figures.drawing import house_style, saved
from fmog_cli.report.figures.graph_picture import ring_figure
from fmog_cli.report.figures.plot_data import PlotData
from fmog_cli.report.figures.plots import draw_surface
from fmog_cli.spec.settings import ModelSettings
from fmog_cli.structure.learnt import IndependenceSettings

ROOT = Path(__file__).parents[1]
COLUMNS = ("flavanoids", "color_intensity", "hue", "proline", "magnesium")
PAIRS = (("flavanoids", "color_intensity"), ("proline", "hue"), ("magnesium", "hue"))

arrows, values = Arrows(COLUMNS, (), {}), pd.read_csv(ROOT / "data/wine.csv")[list(COLUMNS)].to_numpy(float)
observations = Rows(arrows, values, {})
graph = learn_graph(observations, IndependenceSettings()).graph
plot_data = PlotData(fit_model(observations, graph, resolve(ModelSettings()), 0, Runtime()).density, values)

with house_style():
    figure = Figure(figsize=(9.6, 2.4), layout="constrained")
    first, *others = figure.subplots(1, 1 + len(PAIRS), width_ratios=[1.45, *[1] * len(PAIRS)])
    first.imshow(imread(BytesIO(saved(ring_figure(graph, arrows, {}), "png", bbox_inches="tight"))))
    first.set_axis_off()
    first.set_anchor("N")
    first.set_title("The learnt graph")
    for axes, (a, b) in zip(others, PAIRS, strict=True):
        draw_surface(axes, plot_data.surface(a, b))
        title = "An edge" if graph.subgraph([a, b]).edges else "No edge: independent"
        axes.set(xlabel=a, ylabel=b, title=title)
    picture = Image.open(BytesIO(saved(figure, "png"))).convert("RGB")
picture.quantize(96, Image.Quantize.MAXCOVERAGE).save(ROOT / "docs/overview.png", optimize=True)
