"""The elastic-net path and stepwise search against R, on the reference table. Needs Rscript with glmnet."""

import json
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import timed

from bidsapp.learn import StepwiseLogistic
from bidsapp.learn.logistic import ElasticNetPath

# Prints CPU seconds, and the errors of the scores at the default accuracy.
# cv.glmnet runs at its default accuracy, and at the reference's.
R_PROGRAM = """
suppressMessages(library(glmnet))
table <- read.delim(commandArgs(TRUE)[1]); x <- as.matrix(table[grep("^x", names(table))])
cpu <- function(f) min(replicate(3, sum(system.time(f())[1:2])))
lambdas <- read.delim(commandArgs(TRUE)[2])$lambda
cv <- function(thresh) cv.glmnet(x, table$y, family="binomial", alpha=0.5, foldid=table$fold, lambda=lambdas,
                                 thresh=thresh, maxit=1e7)
frame <- data.frame(y=table$y, x); full <- glm(y ~ ., binomial, frame); null <- glm(y ~ 1, binomial, frame)
search <- function(start) step(start, list(lower=~1, upper=formula(full)), direction="both", trace=0)
scores <- function(thresh) predict(glmnet(x, table$y, family="binomial", alpha=0.5, lambda=lambdas, thresh=thresh,
                                          maxit=1e7), x)
errors <- abs(scores(1e-7) - scores(1e-20))
cat(sprintf('{"default": %f, "converged": %f, "null": %f, "full": %f, "mean": %f, "max": %f}', cpu(function() cv(1e-7)),
    cpu(function() cv(1e-20)), cpu(function() search(null)), cpu(function() search(full)), mean(errors), max(errors)))
"""


def cross_validated(path, lambdas, splits):
    return path.coefficients(lambdas), path.deviance(lambdas, splits)


def main(folder):
    command = ["Rscript", "-e", R_PROGRAM, folder / "input.tsv", folder / "cvglmnet_nosite.tsv"]
    theirs = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    table, reference = (pd.read_csv(folder / name, sep="\t") for name in ("input.tsv", "cvglmnet_nosite.tsv"))
    X, y = table.filter(regex="^x").to_numpy(), table["y"].to_numpy(float)
    splits = [(np.flatnonzero(table["fold"] != k), np.flatnonzero(table["fold"] == k)) for k in range(1, 11)]
    exact = ElasticNetPath(X, y, np.ones(len(y)), tol=1e-10)
    lambdas = exact.lambdas()
    print(f"glmnet's scores at its default accuracy err by {theirs['mean']:.4f}, and at most by {theirs['max']:.3f}")
    is_met = True
    # The first tolerance is teipel2017's.
    for accuracy, tol, most_ratio in (("default", 1e-3, 0.1), ("converged", 1e-10, 1)):
        path = replace(exact, tol=tol)
        seconds, (coefficients, deviance) = timed(partial(cross_validated, path, lambdas, splits), repeats=3)
        errors = np.abs((coefficients - exact.coefficients(lambdas)) @ np.vstack([np.ones(len(y)), X.T]))
        print(f"elastic net at {tol:g}: scores err by {errors.mean():.4f}, and at most by {errors.max():.3f}", end="; ")
        print(f"deviance within {np.abs(deviance - reference['deviance']).max():.0e}")
        print(f"  {seconds:.3f} s, cv.glmnet {accuracy} {theirs[accuracy]:.3f} s, 1/{theirs[accuracy] / seconds:.1f}")
        is_met &= seconds <= most_ratio * theirs[accuracy] and errors.mean() <= theirs["mean"]
        is_met &= errors.max() <= theirs["max"]
    for start in ("null", "full"):
        seconds, _ = timed(lambda start=start: StepwiseLogistic(start).fit(X, y), repeats=3)
        print(f"stepwise from {start} {seconds:.3f} s, R {theirs[start]:.3f} s, ratio {seconds / theirs[start]:.3f}")
        is_met &= seconds <= theirs[start] / 5
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]) / "reference_regression"))
