"""What a job is, the jobs that the manual lists, and how others are drawn from a seed."""

import math
import random
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

Input = Literal["rows", "columns", "pandas", "polars", "arrow", "csr", "csv", "parquet"]
Result = Literal["matrix", "cuts", "bins", "file", "drift", "encode", "predict"]
Setting = Literal["", "exact", "reference", "missing", "cap", "special"]

FRAMES = ("pandas", "polars", "arrow")
FILES = ("csv", "parquet")
NUMBERS = ("normal", "skewed", "decimals", "integers", "counts", "flag", "zeros", "gaps", "clipped", "clustered")
ORDERED = ("drifting", "sorted")

T = TypeVar("T")


@dataclass(frozen=True)
class Shape:
    """A table's values, whatever holds them."""

    rows: int
    cols: int
    kinds: tuple[str, ...]
    """Repeated across the columns. `category:N` and `text:N` have up to N values."""
    doubles: bool = False
    per_row: int = 0
    """If not 0, the table is sparse, with about this many cells in a row."""
    seed: int = 0

    @property
    def cells(self) -> int:
        return self.rows * (self.per_row or self.cols)

    def kind(self, at: int) -> str:
        return self.kinds[at % len(self.kinds)]

    def columns(self, categorical: bool) -> list[int]:
        return [at for at in range(self.cols) if (":" in self.kind(at)) == categorical]


@dataclass(frozen=True)
class Job:
    """One call that a user makes."""

    shape: Shape
    input: Input = "rows"
    batches: int = 1
    roles: tuple[str, ...] = ("label",)
    max_bin: int = 256
    setting: Setting = ""
    result: Result = "matrix"
    on_host: bool = False
    """Whether the table starts in host memory even when a GPU does the work."""
    title: str = ""
    """Only listed jobs have one."""
    peer: str = "XGBoost"
    floor: float = 0
    """The least ratio to `peer`, if the job has its own."""
    cpu_time: bool = False

    @property
    def is_main(self) -> bool:
        """Whether it counts towards the mean and the worst against XGBoost."""
        in_memory = self.input not in FILES and self.result in ("matrix", "cuts", "bins")
        return self.peer == "XGBoost" and in_memory and (bool(self.title) or self.shape.cells >= 10**6)

    def __str__(self) -> str:
        shape = self.shape
        words = [
            f"{shape.rows:,} x {shape.cols:,} {'f64' if shape.doubles else 'f32'} {self.input}",
            f"{shape.per_row} a row" * bool(shape.per_row),
            " ".join(dict.fromkeys(shape.kinds)),
            f"{self.batches} batches" * (self.batches > 1),
            " ".join(self.roles),
            f"{self.max_bin} bins" * (self.max_bin != 256),
            self.setting,
            "from the host" * self.on_host,
        ]
        return f"{', '.join(filter(None, words))} -> {self.result}"


def listed(scale: float, cuda: bool) -> list[Job]:
    """`scale` shrinks the large tables."""

    def tall(rows: int, cols: int, *kinds: str, doubles: bool = False, per_row: int = 0) -> Shape:
        return Shape(max(int(rows * scale), 1), cols, kinds, doubles, per_row)

    mixed = Job(tall(3_000_000, 45, "integers", "counts", "decimals", "zeros", "normal"))
    drifting = Job(tall(8_000_000, 15, "drifting", "clustered", "sorted"))
    frame = tall(2_000_000, 24, "normal", "skewed", "decimals", "category:100", doubles=True)
    main = [
        replace(mixed, title="3M x 45 of integers, counts, decimals and mostly zero"),
        replace(mixed, title="the same in 32 batches", batches=32),
        replace(mixed, title="the same with weights", roles=("label", "weight")),
        replace(mixed, title="the same in exact mode", setting="exact"),
        replace(mixed, title="the same under given cuts", setting="reference"),
        Job(tall(600_000, 199, "decimals"), title="600k x 199 decimals"),
        replace(drifting, title="8M x 15, drifting and clustered"),
        replace(drifting, title="the drifting table in 32 batches", batches=32),
        Job(tall(4_000_000, 30, "category:12", "category:1000", "skewed"), title="4M x 30, of which 20 categorical"),
        Job(tall(3_000_000, 20, "normal", "skewed"), title="3M x 20 at 4,096 bins", max_bin=4096),
        Job(Shape(20_000, 25, ("normal", "decimals", "integers")), title="20k x 25"),
        Job(Shape(2000, max(int(20_000 * scale), 1), ("normal", "skewed")), title="2,000 x 20,000"),
    ]
    if cuda:
        return main
    main += [
        Job(frame, "pandas", title="pandas, 2M x 24 of doubles and categories"),
        Job(tall(2_000_000, 65_536, "decimals", per_row=30), "csr", title="hashed CSR, 2M x 65,536"),
    ]

    floats = tall(2_000_000, 16, "normal", "skewed")
    plain = Job(floats, peer="the plain call", floor=1 / 1.5)
    polars = Job(floats, "polars", roles=(), result="bins", peer="Polars", floor=10)
    exact = Job(floats, "columns", roles=(), setting="exact", peer="NumPy's sort", floor=0.8, cpu_time=True)
    row = Job(Shape(1, 20, ("normal",), True), "pandas", roles=(), setting="reference", result="bins", floor=1)
    strings = Job(Shape(1_000_000, 1, ("text:1000",)), "polars", roles=(), result="bins", floor=1)
    scored = Job(replace(frame, rows=frame.rows // 4), "pandas", roles=(), setting="reference")
    return [
        *main,
        replace(polars, title="a Polars frame of 2M x 16 to `bins()`"),
        replace(polars, title="the same with 20k rows", shape=replace(floats, rows=20_000)),
        replace(exact, title="exact cuts and bins of 2M x 16, in CPU time"),
        replace(plain, title="2M x 16 in 32 batches", batches=32),
        replace(plain, title="2M x 16 with weights", roles=("label", "weight")),
        Job(tall(8_000_000, 32, "normal", "skewed"), title="8M x 32", peer="one thread"),
        replace(row, title="`transform` of one pandas row", peer="scikit-learn"),
        replace(
            row, title="one row with 430,000 categories", shape=Shape(1, 1, ("category:430000",)), peer="get_indexer"
        ),
        replace(strings, title="1M Polars strings of 1,000 values", peer="pd.factorize"),
        replace(scored, title="`encode` of a pandas frame, 500k x 24", result="encode", peer="to_numpy"),
        replace(scored, title="`Model.predict` of that frame", result="predict", peer="the booster alone"),
        replace(scored, title="drift of that frame", result="drift", peer="NumPy"),
        Job(frame, "csv", title="a CSV file of 2M x 24, in CPU time", peer="Polars' read", cpu_time=True),
        Job(frame, "parquet", title="the same as Parquet", peer="Polars' read", cpu_time=True),
    ]


def drawn(seed: int, number: int, most_cells: int, cuda: bool) -> Job:
    """Picks a value on each axis. A job depends only on the arguments, so one can be run again alone."""
    chance = random.Random(f"{seed}/{number}")

    def pick(odds: dict[T, float]) -> T:
        return chance.choices(list(odds), list(odds.values()))[0]

    def between(least: float, most: float) -> int:
        return round(math.exp(chance.uniform(math.log(least), math.log(max(least, most)))))

    inputs: dict[Input, float] = {"rows": 6, "columns": 2}
    if not cuda:
        inputs |= {"pandas": 3, "polars": 2, "arrow": 1, "csr": 2, "csv": 0.4, "parquet": 0.4}
    form = pick(inputs)
    cells = between(*pick({(1, min(10**6, most_cells)): 1, (min(10**6, most_cells), most_cells): 4}))
    cols = min(between(*pick({(1, 4): 1, (4, 200): 7, (200, 2000 if form in FILES else 50_000): 2})), cells)
    per_row = 0
    if form == "csr":
        cols = between(100, 50_000)
        per_row = between(3, min(cols / 4, 200))
    rows = min(max(cells // (per_row or cols), 1), 10**7)

    kinds = chance.sample(NUMBERS if per_row else NUMBERS + ORDERED, chance.randint(1, 5))
    if not per_row and chance.random() < 0.3:
        family = "text" if form in FILES or (form in FRAMES and chance.random() < 0.5) else "category"
        # A frame's column holds all its declared categories, so wide tables get fewer.
        kinds.insert(chance.randrange(2), f"{family}:{between(5, min(10**6, max(rows, 5)))}")
    shape = Shape(rows, cols, tuple(kinds[:cols]), chance.random() < (0.7 if form in FRAMES else 0.3), per_row, number)

    settings: dict[Setting, float] = {"": 12, "exact": 2, "reference": 3}
    if shape.columns(categorical=False) and not per_row:
        settings |= {"missing": 1, "special": 1}
    if shape.columns(categorical=True):
        settings["cap"] = 5
    setting = pick(settings)
    results: dict[Result, float] = {"matrix": 12, "file": 0.5}
    if not per_row:
        results["bins"] = 4
    if setting == "reference":
        results["drift"] = 3
    elif setting != "exact":
        results["cuts"] = 2
    result = pick(results)

    roles = pick({("label",): 13, ("label", "weight"): 4, ("label", "group"): 1, ("label", "keep"): 0.5, (): 1})
    if "keep" in roles and (form not in FRAMES or result != "matrix"):
        roles = ("label",)
    if result == "drift" or (result, setting) == ("bins", "reference"):
        roles = ()
    elif result == "cuts":
        roles = tuple(role for role in roles if role == "weight")
    # Each column of each batch of a frame is a Python object.
    most_batches = min(1000, rows, 100_000 // cols if form in FRAMES else 1000)
    in_batches = most_batches >= 2 and form not in FILES and "group" not in roles and chance.random() < 0.3
    return Job(
        shape,
        form,
        batches=between(2, most_batches) if in_batches else 1,
        roles=roles,
        max_bin=pick({256: 12, 255: 2, 10: 1, 32: 1, 64: 2, 1024: 1, 4096: 1}),
        setting=setting,
        result=result,
        on_host=cuda and chance.random() < 0.1,
    )
