"""Hidden branches: separated modes of a target, given the inputs that were recorded."""

from covjax.analyses.branches.analysis import branches
from covjax.analyses.branches.candidate import CandidateTest
from covjax.analyses.branches.model import BranchModel
from covjax.analyses.branches.result import Branches
from covjax.analyses.branches.search import Method

__all__ = ["BranchModel", "Branches", "CandidateTest", "Method", "branches"]
