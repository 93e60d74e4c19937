from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from bidsapp import learn

RIDGE = make_pipeline(learn.Standardize(), learn.GramRidge())
ESTIMATORS = [
    learn.ClusterTTest(),
    learn.ColumnRange(),
    learn.ComBat(),
    learn.Concatenate([("all", learn.Standardize()), ("first", learn.ColumnRange())]),
    learn.CorrelationFilter(),
    learn.ELM(n_hidden=20, n_draws=3),
    learn.ForwardSelector(max_features=3),
    learn.Fusion([("ridge", RIDGE), ("svm", make_pipeline(learn.Standardize(), learn.LinearSVM()))]),
    learn.GramRidge(),
    learn.Hierarchy(RIDGE),
    learn.ImportVectorMachine(),
    learn.LassoSelector(),
    learn.LinearSVM(),
    learn.LogisticElasticNet(n_lambdas=10, n_folds=3),
    learn.MRMR(n_features=2),
    learn.PrincipalComponents(),
    learn.RBFSVM(),
    learn.RegressOut(),
    learn.SVMRFE(n_features=2),
    learn.SparseFallbackELM(n_hidden=20, n_draws=3),
    learn.Standardize(),
    learn.StepwiseLogistic(),
    learn.TTestFilter(),
    learn.Tuned(make_pipeline(learn.Standardize(), learn.LinearSVM()), {"linearsvm__C": [0.1, 1]}),
]


@parametrize_with_checks(ESTIMATORS)
def test_conforms_to_scikit_learn(estimator, check):
    check(estimator)
