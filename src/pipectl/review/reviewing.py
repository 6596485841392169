"""Compares the merge base with the working tree, in every environment."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from pipectl.model.clock import Clock
from pipectl.model.problem import Position, Problem, ProblemsError
from pipectl.model.project import Environment
from pipectl.plan.model import ROLLOUT_WAITING, Objection, PlannedPipe
from pipectl.report.plan import MOST_DRASTIC_FIRST
from pipectl.report.problems import worst_first
from pipectl.review.alerts import approval_alerts, project_alerts, role_alerts
from pipectl.review.comparison import BranchComparison, compare
from pipectl.review.fail_on import needs_a_decision, pipe_problems
from pipectl.review.model import LivePlan, PipeReview, Review
from pipectl.review.pipes import review_pipes
from pipectl.review.revisions import Branch, open_revisions
from pipectl.review.samples import Samples


@dataclass(frozen=True)
class ReviewRequest:
    base: str
    environments: Sequence[str] = ()  # none means all
    variables: Mapping[str, str] = field(default_factory=dict)
    events: Path | None = None
    live: bool = False
    recent: float | None = None  # seconds
    concurrency: int = 1


def review_change(branch: Branch, request: ReviewRequest, clock: Clock) -> Review:
    base = branch.repository.merge_base(request.base)
    try:
        revisions = open_revisions(branch, base, request.base, request.variables)
    except ProblemsError as error:
        return Review(base.commit, problems=error.problems)
    environments = revisions.head.project.environments_named(request.environments)
    if not revisions.changed:
        return Review(base.commit)
    comparisons = [compare(revisions, environment) for environment in environments]
    samples = Samples(request.events)
    results = [review_pipes(comparison, samples, clock.now()) for comparison in comparisons]
    if request.live:
        # Imported here, since boto3 takes longer to load than a small review takes to run.
        from pipectl.review.live import live_plans

        with ThreadPoolExecutor(len(comparisons)) as pool:
            answers = pool.map(
                lambda each: live_plans(each, clock, request.concurrency, request.recent), comparisons
            )
        results = [
            ([_with_live(pipe, plans.get(pipe.name)) for pipe in pipes], [*problems, *failures])
            for (pipes, problems), (plans, failures) in zip(results, answers, strict=True)
        ]
    stages = {each.environment.name: each for each in comparisons}
    reviewed = {
        each.environment.name: {p.position for p in pipes if p.planned.action != "none"}
        for each, (pipes, _) in zip(comparisons, results, strict=True)
    }
    results = [
        ([_with_true_rollout(pipe, each.environment, reviewed, stages) for pipe in pipes], problems)
        for each, (pipes, problems) in zip(comparisons, results, strict=True)
    ]
    alerts = [*project_alerts(revisions), *(alert for each in comparisons for alert in approval_alerts(each))]
    alerts += [alert for each in comparisons for alert in role_alerts(each)]
    pipes = sorted(_merged(pipe for found, _ in results for pipe in found), key=_importance)
    listed: set[Problem] = {problem for pipe in pipes for problem in pipe.problems}
    problems = worst_first({problem for _, found in results for problem in found} - listed)
    return Review(base.commit, tuple(dict.fromkeys(alerts)), tuple(pipes), tuple(problems))


def _with_live(pipe: PipeReview, live: LivePlan | None) -> PipeReview:
    return replace(pipe, live=live, effects=(*pipe.effects, *live.effects)) if live else pipe


def _with_true_rollout(
    pipe: PipeReview,
    environment: Environment,
    reviewed: Mapping[str, set[Position]],
    stages: Mapping[str, BranchComparison],
) -> PipeReview:
    """A change to an override or a variable of this environment alone has nothing to wait for."""
    after = list(environment.rollout.after if environment.rollout else ())
    for name in after:  # A pipe that does not run in a stage waits for those before it.
        stage = stages.get(name)
        if (
            stage
            and stage.environment.rollout
            and all(p.origin.file != pipe.position.file for p in stage.after.pipes.values())
        ):
            after += stage.environment.rollout.after
    if not after or any(name not in reviewed or pipe.position in reviewed[name] for name in after):
        return pipe
    untried = Objection(
        "rollout-skipped",
        f"Nothing tries it first, since it changes nothing in {' or '.join(after)}. "
        "It waits only if the pipe is not running well there.",
    )

    def corrected(planned: PlannedPipe) -> PlannedPipe:
        return replace(
            planned, warnings=tuple(untried if n.code == ROLLOUT_WAITING else n for n in planned.warnings)
        )

    live = pipe.live and replace(pipe.live, planned=corrected(pipe.live.planned))
    return replace(pipe, planned=corrected(pipe.planned), live=live)


def _merged(reviews: Iterable[PipeReview]) -> Iterable[PipeReview]:
    """One entry for the environments in which a pipe changes alike. A live plan is about one alone."""
    merged: dict[str, PipeReview] = {}
    for review in reviews:
        bare = replace(review, environments=(), variables=())
        key = repr((review.name, review.environments) if review.live else bare)
        earlier = merged.get(key, bare)
        merged[key] = replace(
            review,
            environments=earlier.environments + review.environments,
            variables=earlier.variables + review.variables,
        )
    return merged.values()


def _importance(pipe: PipeReview) -> tuple[bool, bool, bool, int, str]:
    severities = {problem.severity for problem in pipe_problems(pipe)}
    return (
        "error" not in severities,
        not needs_a_decision(pipe),
        "warning" not in severities,
        MOST_DRASTIC_FIRST.index(pipe.planned.action),
        pipe.name,
    )
