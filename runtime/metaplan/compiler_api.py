"""The names that the compiler may import, besides those of `metaplan`. They can change in any release."""

from . import numerics
from .arguments import (
    MAX_COUNT,
    HeaderIndex,
    format_suggestion,
    get_index,
    is_binary_integer,
    is_boolean,
    match_header,
    normalize_header,
    normalize_label,
    reject_binary_integer,
    split_header,
    validate_count,
    validate_number,
)
from .beliefs import host_probabilities, outcome_model
from .beliefs.context_model import QUANTITIES, ContextModel, PredictionHead
from .beliefs.expiry import QUANTILE_COUNT, ExpiryModel
from .beliefs.host_probabilities import MAX_WEIGHT, MIN_PROBABILITY, Calibration
from .beliefs.network import Network
from .beliefs.offers import HOST_LOG_ODDS, MAX_FEATURES, OFFER_MODEL_COLUMNS, OfferModel, build_model_inputs
from .beliefs.outcome_model import OutcomeModel, RegressorData, RowDescription
from .beliefs.runtime_distribution import MAX_RUNTIME_SAMPLES, BudgetConfig, ProximityForest, RuntimeDistribution
from .beliefs.tree import MAX_NODES, Tree
from .beliefs.world_samples import MAX_SAMPLED_WORLDS, WorldSamples
from .deciders.fallback import compute_urgency
from .deciders.outcome_beliefs import describe_offer, list_named_keys, list_offer_keys, predict_offer_prior
from .deciders.posterior import Posterior
from .drift import SIGNAL_MESSAGES, compute_signals
from .episode.constraints import create_constraints
from .episode.explanations import format_names, format_number, format_probability
from .episode.offers import create_offer
from .episode.plan import Outcome, Progress, to_outcome
from .execution.task import SolveTask
from .integrations import graphs
from .integrations.scene import Pose, Scene
from .kernels.arrays import COMPILED
from .kernels.inference.costs import NO_SAMPLE_COLUMN
from .kernels.inference.outcomes import EffectTable
from .kernels.inference.posterior import OutcomeMatrix, SampleUpdater
from .kernels.inference.risk import PriorArrays, RiskParameters
from .kernels.motion.geometry import list_steps
from .kernels.motion.optimizer import PathOptimizer
from .kernels.step_counter import StepCounter
from .loading import Loaded, load_all, read_policy
from .log import logged_policies, read_log
from .masters import ChoiceMaster, HostMaster, Master, PackingMaster, PathMaster, PlansMaster
from .masters.graph import GraphMaster, get_graph_master, require_graph_master
from .masters.packing import MAX_ITEMS
from .model.fallback_config import FallbackConfig
from .model.objective import Objective
from .model.priors import Priors
from .model.structure import Structure
from .model.tree import EXECUTE, FALLBACK, FEASIBILITY_THRESHOLD, GIVE_UP, NO_TREE, FeatureLayout, PolicyTree
from .motion.checks import Checks
from .motion.config import MAX_DIAGONAL_STEPS, MIN_RESOLUTION, PlannerConfig
from .motion.experience import REVERSAL_RATIO, Experience, Layer
from .motion.guided_search import GuidedSearch
from .motion.planner import DEFAULT_MAX_CHECKS
from .motion.query import ValidityChecker, to_validity
from .motion.robot import MAX_FRAMES, MAX_JOINTS, MAX_POSITION, MIN_RATE_LIMIT, Configuration, Robot
from .numerics import MAX_MAGNITUDE, MAX_SUBPROBLEMS, RELATIVE_TOLERANCE, is_at_most, is_below_bound, round_significant
from .search import anytime
from .search.anytime import DECISION_EFFORT_RATIO, CostHistory, StoppingRule
from .serialization import container
from .serialization.log_schema import Record, get_arguments
from .serialization.migrations import V2_PLACEHOLDER
from .state.episode_state import EpisodeState
from .state.events import DecisionEvent, ItemConstraints, Offered
from .state.subproblem_table import SharedRows, SubproblemTable
from .version import RELEASE
