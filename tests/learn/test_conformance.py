import pytest
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

from bidsapp import learn

RIDGE = make_pipeline(learn.Standardize(), learn.GramRidge())
REGRESSOR = make_pipeline(learn.Standardize(), learn.GramRidgeRegressor())
ESTIMATORS = [
    learn.ClusterTTest(),
    learn.ColumnRange(),
    learn.ColumnSubset(),
    learn.ComBat(),
    learn.Concatenate([("all", learn.Standardize()), ("first", learn.ColumnRange())]),
    learn.CorrelationFilter(),
    learn.CurvedRidge(),
    learn.CurvedRidgeRegressor(),
    learn.ELM(n_hidden=20, n_draws=3),
    learn.ForwardSelector(max_features=3),
    learn.Fusion([("ridge", RIDGE), ("svm", make_pipeline(learn.Standardize(), learn.LinearSVM()))]),
    learn.GapRegressor(REGRESSOR),
    learn.GramRidge(),
    learn.GramRidgeRegressor(),
    learn.Hierarchy(RIDGE),
    learn.ImportVectorMachine(),
    learn.LassoSelector(),
    learn.LinearSVM(),
    learn.Logarithm(),
    learn.LogisticElasticNet(n_lambdas=10, n_folds=3),
    learn.MRMR(n_features=2),
    learn.MartingaleRisk(REGRESSOR),
    learn.PartialFusion([("ridge", RIDGE)]),
    learn.PrincipalComponents(),
    learn.RBFSVM(),
    learn.RegressOut(),
    learn.RegressionFusion([("ridge", REGRESSOR)]),
    learn.SVMRFE(n_features=2),
    learn.SparseFallbackELM(n_hidden=20, n_draws=3),
    learn.Standardize(),
    learn.StepwiseLogistic(),
    learn.TTestFilter(),
    learn.Tuned(make_pipeline(learn.Standardize(), learn.LinearSVM()), {"linearsvm__C": [0.1, 1]}),
    learn.TunedRegressor(REGRESSOR, {"gramridgeregressor__penalties": [[0.1], [1]]}),
]


@parametrize_with_checks(ESTIMATORS)
def test_conforms_to_scikit_learn(estimator, check):
    check(estimator)


TRANSFORMERS = [estimator for estimator in ESTIMATORS if hasattr(estimator, "transform")]
OUTPUT_CHECKS = [
    estimator_checks.check_set_output_transform,
    estimator_checks.check_set_output_transform_pandas,
    estimator_checks.check_global_output_transform_pandas,
    estimator_checks.check_transformer_get_feature_names_out,
    estimator_checks.check_transformer_get_feature_names_out_pandas,
]


def name_of(estimator):
    return type(estimator).__name__


# These checks fit on an array and transform a data frame, and the reverse, on purpose.
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("check", OUTPUT_CHECKS)
@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=name_of)
def test_transformers_name_their_output(transformer, check):
    check(name_of(transformer), transformer)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=name_of)
def test_column_names_must_match_those_of_the_fit(estimator):
    estimator_checks.check_dataframe_column_names_consistency(name_of(estimator), estimator)
