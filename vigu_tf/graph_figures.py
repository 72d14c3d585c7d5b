"""A ViGU's graphs drawn on an image: the paper's figure 4, and a page to explore them."""

import base64
import dataclasses
import io

import jinja2
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

NODE_COLOUR, NEIGHBOUR_COLOUR = "#ff3b30", "#34e05c"


@dataclasses.dataclass(frozen=True)
class StageGraph:
    """One stage's graph. `node` and `cell` are the sides of a node and of a pooled candidate, in pixels.

    `neighbours` is `(row, column, 9)`, and numbers the candidates row by row.
    """

    name: str
    node: int
    cell: int
    neighbours: np.ndarray

    def corners(self) -> np.ndarray:
        """The top-left pixel of every node's neighbours, `(row, column, 9, 2)`."""
        across = self.neighbours.shape[1] * self.node // self.cell
        return np.stack(np.divmod(self.neighbours, across), axis=-1) * self.cell


def _grey(image: np.ndarray) -> np.ndarray:
    return np.round(255 * np.clip(image / (np.percentile(image, 99.7) or 1), 0, 1)).astype(np.uint8)


def figure(image: np.ndarray, graphs: list[StageGraph], point: tuple[int, int]) -> bytes:
    """A PNG of the image, then for each stage the node at pixel `point` (red) with its neighbours and edges (green)."""
    drawing = Figure((3.6 * (len(graphs) + 1), 3.9), layout="constrained")
    panels = drawing.subplots(1, len(graphs) + 1, subplot_kw={"xticks": [], "yticks": []})
    for axes, title in zip(panels, ["image", *(graph.name for graph in graphs)], strict=True):
        axes.imshow(_grey(image), cmap="gray", extent=(0, image.shape[1], image.shape[0], 0))
        axes.set(title=title, autoscale_on=False)
    for axes, graph in zip(panels[1:], graphs, strict=True):
        row, column = (position // graph.node for position in point)
        for top, left in graph.corners()[row, column]:
            axes.add_patch(Rectangle((left, top), graph.cell, graph.cell, fill=False, color=NEIGHBOUR_COLOUR))
            ends = (
                ((column + 0.5) * graph.node, left + graph.cell / 2),
                ((row + 0.5) * graph.node, top + graph.cell / 2),
            )
            axes.plot(*ends, color=NEIGHBOUR_COLOUR, linewidth=0.8)
        corner = (column * graph.node, row * graph.node)
        axes.add_patch(Rectangle(corner, graph.node, graph.node, color=NODE_COLOUR, alpha=0.8, zorder=3))
    content = io.BytesIO()
    drawing.savefig(content, format="png", dpi=100)
    return content.getvalue()


def page(image: np.ndarray, graphs: list[StageGraph], point: tuple[int, int], title: str) -> bytes:
    """One self-contained HTML page, on which a click on any patch shows its neighbours."""
    picture = io.BytesIO()
    Image.fromarray(_grey(image)).save(picture, "png")
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    text = templates.get_template("graphs.html").render(
        title=title,
        picture=base64.b64encode(picture.getvalue()).decode(),
        shape=image.shape,
        point=point,
        stages=[{"name": g.name, "node": g.node, "cell": g.cell, "corners": g.corners().tolist()} for g in graphs],
        colours=(NODE_COLOUR, NEIGHBOUR_COLOUR),
    )
    return text.encode()
