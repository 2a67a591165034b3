"""Every setting that is not one algorithm's own. A field's docstring is its `--help` text."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, TypeVar

from tolman.config.algo import AlgoConfig, BatchSize
from tolman.config.schema import (
    Argument,
    Count,
    Fraction,
    Needs,
    NonNegative,
    Positive,
    Range,
    Reference,
    SpaceText,
    Span,
    Whole,
    Width,
)
from tolman.core.schedules import Shape

Layout = Literal[
    "vector", "scan", "set", "raw_set", "ordered", "layers", "hw", "hwc", "chw", "shwc", "schw"
]
JOINT_ACTIONS = 256  # `net.joint_actions` for the algorithms that learn a Q value for each choice


@dataclass(frozen=True, kw_only=True)
class NetConfig:
    """The architecture of the networks: hidden layers, encoders and memory."""

    architecture: Literal["mlp", "simba"] = "mlp"
    """Kind of network in each head: plain layers, or SimBa's residual blocks with layer
    normalisation (Lee et al. 2024)."""
    hidden: tuple[Width, ...] = (256, 256)
    """Widths of the hidden layers of each head, such as the actor or the critic; with simba, of its
    blocks. If it is not given, it can depend on the size of the task."""
    critic_hidden: tuple[Width, ...] = ()
    """Widths for the critics, if they are to differ from the actor's; empty: as net.hidden."""
    activation: Literal["relu", "tanh", "elu", "gelu", "leaky-relu", "mish", "silu", "swish"] = (
        "relu"
    )
    """Activation of the hidden layers; swish is another name for silu."""
    init: Literal["default", "orthogonal", "xavier", "kaiming"] = "default"
    """Weight initialisation; default is PyTorch's."""
    layer_norm: bool = False
    """Normalise each hidden layer before its activation."""
    conv_norm: bool = False
    """Normalise the channels of each pixel after every convolution of an image encoder."""
    joint_actions: Annotated[int, Range(0, 65_536)] = 0
    """Most combinations of several discrete branches that are treated as one joint choice, so that
    the branches can depend on each other."""
    dependent_branches: bool = False
    """Let the Q function of discrete branches with more combinations than net.joint_actions depend
    on several of them together."""
    noisy: bool = False
    """Learn noise on the heads' weights, and explore by it (Fortunato et al. 2018)."""
    cnn: Literal["auto", "small", "nature", "residual", "planes"] = "auto"
    """Image encoder. auto picks nature for images of at least 64 pixels a side, and small
    otherwise; planes is for board games."""
    features: Annotated[int, Range(0, 16_384)] = 256
    """Width of the layer that ends each image or scan encoder; 0: no such layer."""
    encoder: Reference | None = None
    """Your own encoder module, as path/file.py:Class or path/file.py:Class(width=64)."""
    hops: Annotated[int, Range(0, 64)] = 3
    """Rounds of message passing in a graph's encoder, which is how many edges away a node sees."""
    node_size: Width = 32
    """Width of each node's features in a graph's encoder."""
    goals: Literal["hyper", "none"] = "hyper"
    """How Unity's goal signals enter: also by choosing the weights of a layer, or only as the other
    observations do."""
    memory: Literal["none", "gru", "lstm", "transformer"] = "none"
    """Memory between the encoder and the heads: a recurrent layer, or a gated transformer."""
    memory_size: Annotated[Width, Needs("memory", ("gru", "lstm", "transformer"))] = 64
    """Width of that memory."""
    window: Annotated[Span, Needs("memory", ("transformer",))] = 128
    """Earlier steps of the episode that each layer of the transformer attends to."""
    sequence: Span = 8
    """Length of the sequences trained on, with net.memory or with TD(lambda) on replay; for a
    transformer, 32 by default."""
    burn_in: Annotated[int, Range(0, 4096)] | None = None
    """Steps replayed before each training sequence to refresh its stored recurrent state; none: 4,
    8 for DQN and its closest relatives, or 0 for an on-policy algorithm or a transformer."""

    # How many of the torso's features, from the first on, belong to elements that an action picks.
    element_features = 0

    @property
    def memory_rows(self) -> int:
        """The number of a buffer's rows from which the memory before a step is put together."""
        return self.window if self.memory == "transformer" else 1


@dataclass(frozen=True, kw_only=True)
class EnvConfig:
    """The environment, its wrappers, and how its observations and actions are read."""

    id: Reference | None = None
    """The environment, as the ENV argument gives it."""
    kwargs: dict[str, Argument] = field(default_factory=dict)
    """Arguments of the environment's constructor, as key=value pairs. Put quotes around text such
    as "off"."""
    wrappers: tuple[Reference, ...] = ()
    """Your own wrappers, innermost first, each as path/file.py:Name or file.py:Name(key=1)."""
    time_limit: Count | None = None
    """Agent steps after which an episode is truncated, in place of the registered limit."""
    repeat: Span = 1
    """Environment steps for which each action is held."""
    resize: tuple[Span, ...] = ()
    """Height and width to which images are resized."""
    grey: bool = False
    """Turn colour images grey."""
    stack: Annotated[int, Range(1, 256)] = 1
    """Frame stacking: consecutive observations shown to the networks. Each is stored once."""
    previous_action: bool = False
    """Show the networks the previous action."""
    observe: tuple[str, ...] = ()
    """Observation components to use, as in 0 2 4:7 or camera state[0:3]; empty: all."""
    privileged: tuple[str, ...] = ("auto",)
    """Observation components that only the critic sees, written as in env.observe; auto: the parts
    named critic or privileged_state; empty: none."""
    control: tuple[str, ...] = ()
    """Action components to learn, by index, range or name, as in 0 2 4:7; empty: all."""
    fixed: tuple[float, ...] = ()
    """Values of the action components that env.control leaves out, one for all or one each; empty:
    the value nearest to 0."""
    layout: dict[str, Layout] = field(default_factory=dict)
    """How to read observation parts, as in obs=chw or units=set; by default, from the space."""
    capacity: dict[str, Count] = field(default_factory=dict)
    """Elements that each sequence, graph or text has room for, as in queue=20 graph.edges=400. It
    is found by a short trial, and grows as needed."""
    max_capacity: Count = 50_000
    """Most elements to which a capacity may grow."""
    pointers: dict[str, str] = field(default_factory=dict)
    """Discrete actions that pick an element, each with the part of the observation that it picks
    from, as in action=graph or target=units."""
    masks: bool = True
    """Use the legal-action mask if the environment gives one."""
    multi_agent: bool | None = None
    """Whether Tuple spaces have one entry for each agent; none: yes if the reward has one entry for
    each."""
    roles: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Groups of agents that share a policy, as in hunter=a_0,a_1 prey=b_*; empty: agents with the
    same spaces and name stem share one."""
    share: bool = True
    """Let the agents of a role share weights; false gives each agent a role of its own."""
    teams: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Teams of agents, as in red=a_0,a_1 blue=b_*; empty: one team of all, or in a turn-based game
    a team for each agent."""
    agent_id: bool = True
    """Show the networks, one-hot, which agent of a role they act for."""
    state: bool = True
    """Give central critics and mixers the environment's state(), if it has one, in place of the
    joined observations."""
    respawn: bool | None = None
    """Whether an agent whose episode ends but which stays in `agents` plays on; none: decided by a
    short trial of the environment."""
    steadiness: bool = False
    """Report how often the agent switches action and reverses direction."""
    noops: Whole = 0
    """Atari: largest number of no-op frames at the start of a game."""
    fire: bool = False
    """Atari: press fire at the start of each game and each life."""
    life_loss: bool = False
    """Atari: a lost life ends an episode for learning. Scores stay whole games."""
    sticky: Fraction | None = None
    """Atari: probability that a frame repeats the previous action; none: the id's own."""
    native: bool = False
    """Step all copies through the environment's own vector class."""
    exclusive: bool | None = None
    """Whether only one instance of the environment can be played at a time; none: decided by a
    short trial."""
    start_method: Literal["auto", "fork", "spawn"] = "auto"
    """How worker processes start; auto is fork on Linux and spawn elsewhere."""
    timeout: Positive = 60.0
    """Seconds that a copy of the environment may take for one step or reset."""
    restarts: Whole = 0
    """Times that a failed worker is replaced before the run gives up."""


# The settings of `env` that are built into the policy, and so cannot change once it is trained.
IN_POLICY = (
    *("stack", "previous_action", "observe", "privileged", "control", "fixed", "layout", "masks"),
    *("multi_agent", "roles", "share", "teams", "agent_id", "state", "pointers"),
)


@dataclass(frozen=True, kw_only=True)
class ReplayConfig:
    """The replay buffer of off-policy algorithms."""

    capacity: Annotated[int, Range(8)] | None = None
    """Size of the replay buffer in rows, one per observation; none: a million, or as many as fit in
    2 GB."""
    warmup: Whole | None = None
    """Steps of random actions before learning; none: a twentieth of the run, at most 5,000."""
    prioritized: bool = False
    """Prioritised replay: sample rows in proportion to their TD error (Schaul et al. 2016)."""
    alpha: Annotated[Fraction, Needs("prioritized")] = 0.6
    """Exponent on the priorities of prioritised replay; 0 samples uniformly."""
    beta: Annotated[Fraction, Needs("prioritized")] = 0.4
    """Initial exponent on the importance weights of prioritised replay; it rises to 1 over the
    run."""
    new_priority: Annotated[Literal["max", "td-error"], Needs("prioritized")] = "max"
    """Priority of a new row in prioritised replay: the highest so far, or its own TD error."""
    hindsight: Annotated[int, Range(0, 64)] = 0
    """Hindsight replay: times that each episode is stored again under a goal that it reached; 0:
    off, and 8 is usual."""


@dataclass(frozen=True, kw_only=True)
class ExploreConfig:
    """Exploration: random actions, action noise, curiosity and self-play."""

    kind: Literal["epsilon", "boltzmann"] = "epsilon"
    """How discrete actions are explored: epsilon-greedy, or in proportion to exp(Q /
    temperature)."""
    epsilon_start: Fraction = 1.0
    """Probability of a random action (epsilon) at the start of the run."""
    epsilon_end: Fraction = 0.05
    """Probability of a random action (epsilon) once exploration has decayed."""
    temperature_start: Positive = 1.0
    """Temperature of Boltzmann exploration, or of a tree search, at the start of the run."""
    temperature_end: Positive = 0.05
    """Temperature of Boltzmann exploration, or of a tree search, once exploration has decayed."""
    noise: Literal["gaussian", "ou"] = "gaussian"
    """Noise on a deterministic actor: fresh at each step, or an Ornstein-Uhlenbeck process."""
    sigma_start: NonNegative = 0.2
    """Standard deviation of each step's new action noise at the start of the run; the action bounds
    count as -1 and 1."""
    sigma_end: NonNegative = 0.1
    """Standard deviation of each step's new action noise once exploration has decayed."""
    theta: Annotated[Fraction, Needs("noise", ("ou",))] = 0.15
    """Share of the Ornstein-Uhlenbeck noise that fades at each step."""
    correlation: Annotated[float, Range(0, 0.9999)] = 0.0
    """Correlation from step to step of the noise by which a stochastic actor samples."""
    sample_temperature: Positive = 1.0
    """Temperature of a stochastic actor while it explores: it divides the logits and multiplies the
    standard deviation."""
    fraction: Annotated[float, Range(0, 1, above=True), Needs("decay_episodes", (0,))] = 0.2
    """Share of the run over which exploration decays."""
    decay_episodes: Whole = 0
    """Episodes over which exploration decays, in place of explore.fraction; 0: decay by step."""
    schedule: Shape = "linear"
    """Shape of the decay of epsilon, temperature and action noise."""
    repeat: Fraction = 0.0
    """Share of exploring actions that repeat the previous one."""
    stay: Fraction = 0.0
    """Share of exploring actions that are the do-nothing action, explore.stay_action."""
    stay_action: Whole = 0
    """Index, from 0, of the discrete action that does nothing."""
    margin: NonNegative = 0.0
    """Keep the previous action unless another's Q beats it by this much, also when greedy."""
    pool: Annotated[int, Range(0, 1024)] = 0
    """Self-play: past versions of the agent that are kept as opponents; 0: it plays only itself."""
    pool_every: Count | None = None
    """Steps between additions to the self-play pool; none: a twentieth of the run."""
    pool_swap: Count | None = None
    """Steps between draws of another opponent from the pool; none: a tenth of
    explore.pool_every."""
    pool_share: Annotated[Fraction, Needs("pool")] = 0.5
    """Share of training games that are played against a past version from the self-play pool."""
    curiosity: NonNegative = 0.0
    """Weight of the curiosity bonus in training rewards (Pathak et al. 2017); 0: none."""
    curiosity_lr: Annotated[NonNegative, Needs("curiosity")] = 3e-3
    """Learning rate of the curiosity module."""


def read_opponent(text: str) -> str:
    """Normalise an opponent: `random` or `self` in lower case, or else an absolute path."""
    keyword = text.strip().lower()
    return keyword if keyword in ("random", "self") else str(Path(text).expanduser().absolute())


@dataclass(frozen=True, kw_only=True)
class EvalConfig:
    """Evaluation: greedy episodes that are not learned from."""

    every: Whole | None = None
    """Steps between evaluations; 0: never; none: a twentieth of the run, at least 1,000."""
    share: Annotated[float, Range(0, 1, above=True)] | None = None
    """Largest share of the run's work spent on evaluations, beyond which they are skipped; none:
    0.2, or 1 if eval.every is given."""
    env: Reference | None = None
    """A held-out environment in which the run is scored, named as ENV is; none: the one that it
    trains in."""
    kwargs: dict[str, Argument] = field(default_factory=dict)
    """Arguments of the environment in which the run is scored, as key=value pairs. Without eval.env
    they override those of training."""
    metric: str = "return"
    """What picks the best checkpoint: return, length, or a logged value of `info`, such as
    is_success or KEY_sum."""
    minimize: bool = False
    """Take the lowest eval.metric as the best."""
    episodes: Count = 10
    """Episodes in each evaluation."""
    envs: Span = 10
    """Largest number of environment copies that an evaluation uses at once."""
    max_steps: Count | None = None
    """Steps after which an evaluation episode is cut; none: 100,000, unless the environment has a
    time limit."""
    opponent: str = "random"
    """Who plays the other teams of a game in evaluation: random, self, or a run's folder."""
    video_from: Whole | None = None
    """Step from which each evaluation also films an episode; none: no videos."""
    video_format: Literal["mp4", "gif", "png"] = "mp4"
    """Format of evaluation videos; png gives numbered frames."""


@dataclass(frozen=True, kw_only=True)
class ScheduleConfig:
    """Schedules for settings of the algorithm other than its learning rate."""

    shape: dict[str, Shape] = field(default_factory=dict)
    """Settings of `algo` that change over the run, each with the shape of its change, as in
    clip=linear entropy_coef=cosine."""
    final: dict[str, NonNegative] = field(default_factory=dict)
    """Their values at the end, as fractions of those at the start, as in clip=0.1; 0 for one that
    is not named. A setting that is named only here changes linearly."""


@dataclass(frozen=True, kw_only=True)
class CurriculumConfig:
    """A curriculum: stages of the environment's parameters, which training passes through."""

    stages: tuple[dict[str, Argument], ...] = ()
    """The stages in their order, each as in {parameters: {length: 4}, until: {return: 0.8}}. A
    stage ends by steps, return or success_rate."""
    episodes: Annotated[int, Range(1, 10_000), Needs("stages")] = 50
    """Recent training episodes of a stage whose mean return or success rate can end it."""


@dataclass(frozen=True, kw_only=True)
class ConstraintConfig:
    """A limit on the cost of an episode, kept by a PID Lagrangian method (Stooke et al. 2020)."""

    limit: float | None = None
    """The most that an episode may cost on average, for ppo and sac; none: no limit."""
    key: str = "cost"
    """The key of `info` that holds each step's cost."""
    kp: NonNegative = 2.0
    """Proportional gain of the Lagrange multiplier's controller; for sac, 0.2 by default."""
    ki: NonNegative = 40.0
    """Integral gain of the controller, for the length of the whole run; for sac, 15 by default."""
    kd: NonNegative = 2.0
    """Derivative gain of the controller, which answers a rising cost; for sac, 0 by default."""
    final_std: Positive | None = 0.02
    """Standard deviation to which the noise of continuous actions falls late in the run, so that
    the greedy policy has the cost that training measures; none: it is not lowered."""


@dataclass(frozen=True, kw_only=True)
class CheckpointConfig:
    """When checkpoints are saved, and what they hold.

    Triggers combine, and a run always saves when it stops.
    """

    every_steps: Whole = 0
    """Steps between checkpoints; 0: off."""
    every_updates: Whole = 0
    """Updates between checkpoints; 0: off."""
    every_episodes: Whole = 0
    """Episodes between checkpoints; 0: off."""
    every_seconds: NonNegative = 60.0
    """Seconds between checkpoints; 0: off."""
    on_best: bool = False
    """Also save a full checkpoint on a new best score. The best weights are always kept."""
    keep: Whole = 3
    """Number of newest checkpoints to keep, besides the best one; 0: all."""
    per_module: bool = False
    """Write one weights file per module, such as actor and critic."""
    replay: bool = True
    """Save the replay buffer with checkpoints, which an exact resume needs."""


@dataclass(frozen=True, kw_only=True)
class LogConfig:
    """What a run logs, how often, and where to."""

    every: Count | None = None
    """Steps between rows of metrics.jsonl; none: a hundredth of the run, at most 10,000."""
    tensorboard: bool = True
    """Write TensorBoard events."""
    wandb: str | None = None
    """Weights & Biases project to log to; none: do not."""
    info: tuple[str, ...] = ()
    """Keys of `info`, such as cost or kpi.holding, whose last value in each episode is logged."""
    info_sum: tuple[str, ...] = ()
    """Keys of `info` whose sum over each episode is logged."""


@dataclass(frozen=True, kw_only=True)
class DataConfig:
    """Recorded data: how `dataset` is read, and whether the run records its own."""

    observation_space: SpaceText | None = None
    """Observation space of the data set, as in 'Box(-inf, inf, (4,))'; none: the environment's, the
    file's, or a guess."""
    action_space: SpaceText | None = None
    """Action space of the data set, as in 'Discrete(5)' or 'Box(-2, 2, (1,))'; none: the
    environment's, the file's, or a guess."""
    columns: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Names of the data set's columns or arrays, if they are unusual, as in observation=x,y,'v*'
    action=push."""
    actions: tuple[str, ...] = ()
    """For a table whose actions are words: all those words, in the order of the action indices."""
    decimal: Literal["auto", "point", "comma"] = "auto"
    """Decimal mark of a table's numbers, point or comma; the other mark may separate thousands."""
    encoding: str | None = None
    """A table's text encoding, such as cp1252; none: UTF-8, or as its byte-order mark says."""
    clip_actions: bool = False
    """Clip the data set's continuous actions to their bounds, even if they lie far outside."""
    image_order: Literal["auto", "hwc", "chw"] = "auto"
    """Order of the uncompressed images in a .demo file: hwc up to com.unity.ml-agents 4.0.0, and
    chw after it; auto refuses a file that could have either."""
    save: bool = False
    """Save all that the run collects as a Minari data set, in its folder `dataset`."""


@dataclass(frozen=True, kw_only=True)
class RayConfig:
    """Distributed collection on Ray, for a run with `actors`."""

    address: str | None = None
    """HOST:PORT of a Ray cluster to join; none: start one on this machine alone."""
    device: Literal["cpu", "cuda", "mps"] = "cpu"
    """Where the actors' networks run."""
    cpus: Annotated[float, Range(0, 1024)] = 1.0
    """Processor cores that each actor reserves in the cluster."""
    chunk: BatchSize = 128
    """Steps that an actor of an off-policy run collects with one version of the weights."""
    levels: tuple[NonNegative, ...] = ()
    """Exploration level of each actor (epsilon, noise or temperature); empty: spread from high to
    low."""
    timeout: Positive = 300.0
    """Seconds after which an actor that has sent nothing is replaced."""
    restarts: Whole = 3
    """Replacements of one actor in a row, after which the run gives up."""


@dataclass(frozen=True, kw_only=True)
class UnityConfig:
    """Unity environments, named unity:editor or unity:path/to/build.

    `workers` is the number of players.
    """

    port: Annotated[int, Range(1, 64_000)] | None = None
    """Port of the first player; none: 5004 for the editor, and any free one for a build."""
    host: str | None = None
    """IP address to listen on, for a player in another container or machine; none: loopback alone.
    The connection has no authentication."""
    wait: Positive = 300.0
    """Seconds to wait for a player to connect, and for a paused editor."""
    headless: bool = False
    """Run builds without graphics, which camera sensors need."""
    args: str = ""
    """Further command-line arguments for a Unity build, as one string."""
    watch: bool = False
    """Play in real time, and learn beside the game, so that it runs smoothly."""
    time_scale: Annotated[float, Range(1, 10_000)] | None = None
    """Game seconds per real second; none: 20, or 1 with unity.watch."""
    frame_rate: Annotated[int, Range(-1, 100_000)] | None = None
    """Most frames drawn in a second, or -1 for no limit; none: -1, or 60 with unity.watch."""
    capture_rate: Annotated[int, Range(0, 100_000)] = 60
    """Unity's capture frame rate: each frame advances the game by unity.time_scale divided by this
    many seconds; 0: by the clock."""
    window: tuple[Width, ...] = ()
    """Width and height of a build's window; empty: 84 84, or the build's own with unity.watch."""
    quality: Annotated[int, Range(0, 1000)] = 5
    """Unity's quality level."""
    areas: Span = 1
    """Number of training areas that the scene's TrainingAreaReplicator makes."""
    parameters: dict[str, Any] = field(default_factory=dict)
    """Environment parameters, as in gravity=9.8 'mass={uniform: [1, 5]}'."""
    side_channels: tuple[Reference, ...] = ()
    """Your own side channels, each a subclass of tolman.SideChannel as path/file.py:Name."""
    reset_every: Whole = 0
    """Steps between forced resets of the whole scene; 0: none."""
    behaviours: tuple[str, ...] = ()
    """Behaviours to wait for and to train; empty: all that appear at the start."""
    discover: Count = 32
    """Number of Unity's first messages in which behaviours and agents are counted."""
    team_size: dict[str, Annotated[int, Range(1, 1024)]] = field(default_factory=dict)
    """Largest number of agents in one group of each behaviour, for a team algorithm, as name=count;
    empty: as counted at the start."""
    max_message_mb: Annotated[int, Range(1, 2047)] = 256
    """Size in megabytes of the largest message accepted from a Unity player."""


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """The top-level settings of a run: its length, parallelism, device and folder."""

    algorithm: Reference
    """The algorithm, as the ALGO argument gives it."""
    extensions: tuple[Reference, ...] = ()
    """Extensions to train with: gail, cloning, rnd, random-shift, or your own as
    path/file.py:Class."""
    by_role: dict[str, Any] = field(default_factory=dict)
    """Settings of their own for some roles or Unity behaviours, as in 'Goalie={algo.lr: 1e-4}' or
    'Goalie={algorithm: sac}'."""
    steps: Count = 100_000
    """Environment transitions to train for, summed over copies; offline, updates."""
    schedule_steps: Count | None = None
    """Steps over which the learning-rate and exploration schedules run; none: the run's steps."""
    max_seconds: Positive | None = None
    """Stop and save after this many seconds; each resume has the same time again."""
    max_episodes: Count | None = None
    """Stop and save after this many episodes."""
    target_score: float | None = None
    """Stop and save once the mean evaluation return (or eval.metric), or without evaluations that
    of recent training, reaches this."""
    envs: Annotated[int, Range(1, 65_536)] = 1
    """Number of parallel copies of the environment."""
    workers: Annotated[int, Range(0, 1024)] = 0
    """Worker processes that step the environment's copies; 0: step them in the main process."""
    actors: Annotated[int, Range(0, 4096)] = 0
    """Ray actors among which the environment's copies are divided, each with its own policy; 0: no
    Ray."""
    seed: Whole = 0
    """Seed of every random stream."""
    preset: bool = True
    """Use the shipped preset that is tuned for this algorithm and environment, if there is one."""
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """Where the networks run; auto is CUDA for large networks if there is a GPU."""
    compile: Literal["auto", "on", "off"] = "auto"
    """Compile updates and acting; auto is on for the CPU and for CUDA. Use off to debug."""
    threads: Annotated[int, Range(1, 1024)] | None = None
    """PyTorch threads; none: one for small networks, up to 8 for large ones."""
    dataset: str | None = None
    """Recorded data to learn from: a Minari id or folder, or .demo, HDF5, NPZ or CSV files."""
    init_from: str | None = None
    """A run or checkpoint folder whose weights this run starts from."""
    out: str | None = None
    """The run folder; none: runs/ENV/GROUP/NAME."""
    group: str | None = None
    """The folder that groups runs; none: the algorithm's name."""
    name: str | None = None
    """The run's name; none: the time and the seed."""
    quiet: bool = False
    """Print only warnings."""
    verbose: bool = False
    """Also print every logged metric and checkpoint."""


A = TypeVar("A", bound=AlgoConfig, covariant=True)


@dataclass(frozen=True, kw_only=True)
class Config(Generic[A]):
    """All the settings of a run. In files and flags, the fields of `run` stand at the top level."""

    run: RunConfig
    algo: A
    net: NetConfig
    env: EnvConfig
    replay: ReplayConfig
    explore: ExploreConfig
    eval: EvalConfig
    checkpoint: CheckpointConfig
    log: LogConfig
    unity: UnityConfig
    data: DataConfig
    ray: RayConfig
    schedule: ScheduleConfig
    curriculum: CurriculumConfig
    constraint: ConstraintConfig
    extension_settings: dict[str, Any] = field(default_factory=dict)  # a section for each extension

    @property
    def offline(self) -> bool:
        """Whether the run learns from its data set alone. Its steps are then updates."""
        return self.run.dataset is not None and (self.algo.learns_offline or self.env.id is None)
