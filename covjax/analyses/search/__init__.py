"""Grid search over the vaccination paper's five model families, or a Flax module of your own."""

from covjax.analyses.search.analysis import search
from covjax.analyses.search.folds import Fold
from covjax.analyses.search.ranking import Ranking
from covjax.analyses.search.records import Search, SearchModel
from covjax.analyses.search.validation import Task, predict, search_many

__all__ = ["Fold", "Ranking", "Search", "SearchModel", "Task", "predict", "search", "search_many"]
