"""Regions and connections on a glass brain, and vertex maps on the cortex."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import cm, colors
from matplotlib.collections import PolyCollection
from nilearn import plotting

from bidsapp.inputs.surfaces import HEMISPHERES, fsaverage5, sulcal_depth
from bidsapp.report.canvas import figure_file

_GLASS = {"display_mode": "lzr", "annotate": True}


def draw_regions(path: Path, centres: np.ndarray, values: np.ndarray, label: str) -> None:
    reach, order = float(np.abs(values).max()) or 1.0, np.argsort(np.abs(values))
    is_signed = bool(values.min() < 0)
    with figure_file(path, 10, 2.9, layout=None) as figure:
        plotting.plot_markers(
            values[order],
            centres[order],
            node_size=12 + 170 * np.abs(values[order]) / reach,
            node_cmap="RdBu_r" if is_signed else "YlOrRd",
            node_vmin=-reach * is_signed,
            node_vmax=reach,
            alpha=0.95,
            colorbar=False,
            figure=figure,
            axes=(0.01, 0.02, 0.88, 0.96),
            **_GLASS,
        )
        scale = cm.ScalarMappable(colors.Normalize(-reach * is_signed, reach), "RdBu_r" if is_signed else "YlOrRd")
        figure.colorbar(scale, figure.add_axes((0.91, 0.15, 0.012, 0.7)), label=label)


def draw_edges(path: Path, panels: Mapping[str, pd.DataFrame], label: str) -> None:
    """Each panel has the columns x1 to z2 and `value`. Of an edge's two directions the stronger is shown."""
    values = np.concatenate([panel["value"] for panel in panels.values()])
    reach, is_signed = float(np.abs(values).max()) or 1.0, bool(values.min() < 0)
    low, palette = -reach * is_signed, "RdBu_r" if is_signed else "YlOrRd"
    with figure_file(path, 10, 2.7 * len(panels), layout=None, dpi=110) as figure:
        for row, (title, panel) in enumerate(panels.items()):
            place = (0.04, 1 - (row + 0.97) / len(panels), 0.85, 0.94 / len(panels))
            figure.text(0.015, place[1] + place[3] / 2, title, rotation=90, va="center", fontsize=11)
            edges = panel.dropna(subset=["x1", "x2"]).sort_values("value", key=np.abs)
            if edges.empty:
                continue
            nodes, ends = np.unique(
                edges[["x1", "y1", "z1", "x2", "y2", "z2"]].to_numpy().reshape(-1, 3),
                axis=0,
                return_inverse=True,
            )
            first, second = np.sort(ends.reshape(-1, 2)).T
            matrix = np.zeros((len(nodes), len(nodes)))
            matrix[first, second] = matrix[second, first] = edges["value"]
            style = {
                "edge_cmap": palette,
                "edge_vmin": low,
                "edge_vmax": reach,
                "edge_kwargs": {"linewidth": 1.5},
            }
            plotting.plot_connectome(
                matrix, nodes, "#555555", 9, colorbar=False, figure=figure, axes=place, **style, **_GLASS
            )
        bar = 0.7 / len(panels)
        figure.colorbar(
            cm.ScalarMappable(colors.Normalize(low, reach), palette),
            figure.add_axes((0.91, 0.5 - bar / 2, 0.012, bar)),
            label=label,
        )


def draw_cortex(path: Path, maps: Mapping[str, tuple[list[np.ndarray], list[np.ndarray]]], label: str) -> None:
    """Per row: each hemisphere's values, and which vertices are significant. The others are drawn faintly."""
    reach = max(float(np.nanmax(np.abs(values))) for values, _ in maps.values())
    scale = cm.ScalarMappable(colors.Normalize(-reach, reach), "RdBu_r")
    with figure_file(path, 11, 1.75 * len(maps) + 0.3, dpi=110) as figure:
        grid = figure.subplots(len(maps), 4, squeeze=False)
        for row, (title, (values, significant)) in zip(grid, maps.items(), strict=True):
            for axes, (side, facing) in zip(row, ((0, -1), (0, 1), (1, -1), (1, 1)), strict=True):
                hemisphere = list(HEMISPHERES)[side]
                mesh = fsaverage5("inflated", hemisphere)
                corners = mesh.points[mesh.faces]
                normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
                light = facing * normals[:, 0] / np.linalg.norm(normals, axis=1)
                opacity = (np.where(significant[side], 1, 0.25) * np.isfinite(values[side]))[:, None]
                ground = np.where(sulcal_depth(hemisphere) > 0, 0.72, 0.86)[:, None]
                paint = opacity * scale.to_rgba(np.nan_to_num(values[side]))[:, :3] + (1 - opacity) * ground
                seen = np.flatnonzero(light > 0)
                seen = seen[np.argsort(facing * corners[seen, :, 0].mean(axis=1))]
                shaded = paint[mesh.faces[seen]].mean(axis=1) * (0.7 + 0.3 * light[seen, None])
                axes.add_collection(
                    PolyCollection(
                        corners[seen][..., 1:] * [facing, 1],
                        facecolors=shaded,
                        antialiased=False,
                        linewidths=0,
                    )
                )
                axes.autoscale()
                axes.set(aspect="equal", xticks=[], yticks=[], frame_on=False)
            row[0].set_ylabel(title)
        for axes, view in zip(grid[0], ("Left lateral", "Left medial", "Right medial", "Right lateral"), strict=True):
            axes.set_title(view)
        figure.colorbar(scale, ax=grid, shrink=0.6, label=label)
