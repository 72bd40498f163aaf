"""Choosing, blending and testing models that predict one column of a table."""

from covjax.analyses.search.analysis import search
from covjax.analyses.search.folds import Fold, Task
from covjax.analyses.search.ranking import Ranking
from covjax.analyses.search.records import Search, SearchModel
from covjax.analyses.search.validation import predict, search_many

__all__ = ["Fold", "Ranking", "Search", "SearchModel", "Task", "predict", "search", "search_many"]
