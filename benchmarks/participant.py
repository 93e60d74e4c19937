"""A whole participant, from start to finish with its page, against what cannot be avoided; and its memory.

An argument, 3 or 2, chooses the cases of one voxel size.
"""

import gzip
import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from degree_centrality import products
from isal import igzip
from scipy import ndimage
from timing import compile_package, measured_command, timed

from bidsapp.blocks.voxels import grey_matter
from bidsapp.measures.denoising import Denoiser
from bidsapp.settings import ParticipantSettings
from bidsapp.sources.fmriprep.confounds import MOTION, read_confounds

# Source voxel size, volumes, repetition time, and the limits on CPU time and on memory in MB.
CASES = ((3.0, 200, 2.0, 2, 2000), (2.0, 200, 2.0, 2, 2000), (2.0, 1200, 0.72, 2, 4000))
N_FURTHER, MOST_FURTHER = 4, 1.25


def write_run(root, voxel_size, n_volumes, tr):
    """Noise in float32, as fMRIPrep writes it, on a grid that is shifted against ours."""
    rng = np.random.default_rng(0)
    grid = grey_matter(voxel_size)
    folder = root / "sub-01/func"
    folder.mkdir(parents=True)
    brain = ndimage.binary_fill_holes(ndimage.binary_dilation(grid.mask, iterations=2))
    affine = grid.affine + nib.affines.from_matvec(np.zeros((3, 3)), [0.5, 0.5, 0.5]) * [[1], [1], [1], [0]]
    start = folder / "sub-01_task-rest_space-MNI152NLin2009cAsym"
    nib.Nifti1Image(brain.astype("u1"), affine).to_filename(f"{start}_desc-brain_mask.nii.gz")
    header = nib.Nifti1Image(np.zeros((*brain.shape, 1), "f4"), affine).header
    header.set_data_shape((*brain.shape, n_volumes))
    header.set_data_offset(352)
    baseline = (1000 * brain + 20).astype("f4").ravel(order="F")
    path = f"{start}_desc-preproc_bold.nii.gz"
    with gzip.open(path, "wb", compresslevel=1) as file:
        file.write(header.binaryblock + bytes(4))
        volumes = [(baseline + 10 * rng.standard_normal(brain.size, "f4")) for _ in range(20)]
        for _ in range(n_volumes):
            file.write(np.roll(volumes[rng.integers(20)] - baseline, rng.integers(brain.size)) + baseline)
    Path(f"{start}_desc-preproc_bold.json").write_text(f'{{"RepetitionTime": {tr}}}')
    confounds = pd.DataFrame(rng.normal(size=(n_volumes, 8)), columns=[*MOTION, "white_matter", "csf"])
    confounds.assign(framewise_displacement=0.1).to_csv(
        folder / "sub-01_task-rest_desc-confounds_timeseries.tsv", sep="\t", index=False
    )
    return path


def add_twins(root):
    for name in (f"sub-{number:02d}" for number in range(2, 2 + N_FURTHER)):
        (root / name / "func").mkdir(parents=True)
        for path in root.glob("sub-01/func/*"):
            (root / name / "func" / path.name.replace("sub-01", name)).hardlink_to(path)


def decompress(path, library=gzip):
    with library.open(path) as file:
        while file.read(1 << 22):
            pass


def measure(voxel_size, n_volumes, tr, time_limit, memory_limit):
    with tempfile.TemporaryDirectory() as name:
        path = write_run(Path(name) / "in", voxel_size, n_volumes, tr)
        seconds, peak = measured_command(Path(name) / "in", Path(name) / "out", "participant")
        if voxel_size == 3:
            add_twins(Path(name) / "in")
            together = measured_command(Path(name) / "in", Path(name) / "all", "participant")[0]
            further = (together - seconds) / N_FURTHER
        reading = timed(lambda: decompress(path))[0]
        fast_reading = timed(lambda: decompress(path, igzip))[0]
        denoising = ParticipantSettings.denoising
        confounds = read_confounds(next(Path(name).glob("in/sub-01/func/*.tsv")), n_volumes, denoising)
    basis = Denoiser.design(confounds.regressors, confounds.retained, tr, denoising.band).to_components.astype("f4")
    series = np.ones((grey_matter(3.0).n_columns, len(basis)), "f4")
    # Into the few dimensions that the filter and the regression leave, and there each pair of voxels once.
    multiplying = min(timed(lambda tile=tile: products(series @ basis, tile))[0] for tile in (384, 1024))
    ratio = seconds / (reading + multiplying)
    print(
        (
            f"{voxel_size:g} mm, {n_volumes} volumes: {seconds:.1f} s, {peak:.0f} MB; "
            f"decompressing {reading:.1f} s, products in {basis.shape[1]} dimensions {multiplying:.1f} s; "
            f"ratio {ratio:.2f}, or {seconds / (fast_reading + multiplying):.2f} if the floor too uses ISA-L"
        ),
        flush=True,
    )
    is_met = ratio <= time_limit and peak <= memory_limit
    if voxel_size == 3:
        print(f"  each further participant: {further:.1f} s; ratio {further / (reading + multiplying):.2f}")
        is_met &= further <= MOST_FURTHER * (reading + multiplying)
    return is_met


if __name__ == "__main__":
    compile_package()
    chosen = [case for case in CASES if len(sys.argv) == 1 or case[0] == float(sys.argv[1])]
    sys.exit(int(not all([measure(*case) for case in chosen])))  # noqa: C419 - run every case
