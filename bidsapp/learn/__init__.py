"""scikit-learn estimators: selectors, transformers, classifiers, regressors, and the estimators that hold others."""

from bidsapp.learn.columns import ColumnRange, ColumnSubset, Concatenate
from bidsapp.learn.combat import ComBat
from bidsapp.learn.curved import CurvedRidge, CurvedRidgeRegressor
from bidsapp.learn.elm import ELM, SparseFallbackELM
from bidsapp.learn.filters import MRMR, ClusterTTest, CorrelationFilter, TTestFilter
from bidsapp.learn.forward import ForwardSelector
from bidsapp.learn.fusion import Fusion, PartialFusion, RegressionFusion
from bidsapp.learn.hazard import MartingaleRisk
from bidsapp.learn.holders import GapRegressor, Hierarchy
from bidsapp.learn.kernels import ImportVectorMachine
from bidsapp.learn.lasso import LassoSelector
from bidsapp.learn.logistic import LogisticElasticNet, StepwiseLogistic
from bidsapp.learn.preprocessing import Logarithm, RegressOut, Standardize
from bidsapp.learn.projections import PrincipalComponents, TangentSpace
from bidsapp.learn.ridge import GramRidge, GramRidgeRegressor
from bidsapp.learn.svm import RBFSVM, SVMRFE, LinearSVM
from bidsapp.learn.tuning import Tuned, TunedRegressor
from bidsapp.measures.connectomes import tangent_input

__all__ = [
    "ELM",
    "MRMR",
    "RBFSVM",
    "SVMRFE",
    "ClusterTTest",
    "ColumnRange",
    "ColumnSubset",
    "ComBat",
    "Concatenate",
    "CorrelationFilter",
    "CurvedRidge",
    "CurvedRidgeRegressor",
    "ForwardSelector",
    "Fusion",
    "GapRegressor",
    "GramRidge",
    "GramRidgeRegressor",
    "Hierarchy",
    "ImportVectorMachine",
    "LassoSelector",
    "LinearSVM",
    "Logarithm",
    "LogisticElasticNet",
    "MartingaleRisk",
    "PartialFusion",
    "PrincipalComponents",
    "RegressOut",
    "RegressionFusion",
    "SparseFallbackELM",
    "Standardize",
    "StepwiseLogistic",
    "TTestFilter",
    "TangentSpace",
    "Tuned",
    "TunedRegressor",
    "tangent_input",
]
