"""Runs the tests that a manifest holds."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pipectl.checks.expectations import UnmetExpectation, failures
from pipectl.events.journey import CompiledPipe, Trace, batch_array
from pipectl.events.json_values import MAX_EVENT_BYTES, MISSING
from pipectl.events.masking import Mask
from pipectl.events.records import Record
from pipectl.events.samples import file_payload, file_record
from pipectl.model.errors import PipectlError
from pipectl.model.pipe import Desired, Pipe, PipeTest
from pipectl.model.problem import Position, Problem, errors_in
from pipectl.model.project import Environment
from pipectl.model.tree import FileTree

# Given an enrichment's ARN and its batch, it runs the user's code and gives the answer, or None if it has
# no code for that ARN. Only `test` and `trace` have one, from their command line. Raises PipectlError.
Enrich = Callable[[str, str], str | None]


@dataclass(frozen=True)
class TestResult:
    """All of its text has credentials masked."""

    environment: str
    pipe: str
    name: str
    position: Position
    failures: tuple[UnmetExpectation, ...] = ()
    notes: tuple[str, ...] = ()  # where the result rests on an assumption about AWS
    needs_function: bool = False  # it passes with the function's answer, and fails with what is written

    @property
    def passed(self) -> bool:
        return not self.failures


@dataclass(frozen=True)
class Run:
    results: Sequence[TestResult]
    errors: Sequence[Problem]  # in manifests, whose tests could therefore not run
    untested: Sequence[str]  # the names of the pipes that have no tests
    unused: Sequence[Problem]  # the warnings about tests that run in no environment

    @property
    def failed(self) -> int:
        return sum(not result.passed for result in self.results)

    @property
    def passed(self) -> int:
        return len(self.results) - self.failed

    @property
    def by_pipe(self) -> dict[tuple[str, str], list[TestResult]]:
        groups: dict[tuple[str, str], list[TestResult]] = {}
        for result in self.results:
            groups.setdefault((result.environment, result.pipe), []).append(result)
        return groups


def run_all(environments: Iterable[Desired], tree: FileTree, enrich: Enrich | None = None) -> Run:
    results: list[TestResult] = []
    problems: set[Problem] = set()
    names: set[str] = set()
    for desired in environments:
        problems.update(desired.problems)
        for pipe in desired.pipes.values():
            if pipe.state != "absent":
                names.add(pipe.name)
                results += run_tests(pipe, desired.environment, tree, enrich)
    unused = sorted(problem for problem in problems if problem.code == "unused-test")
    return Run(results, errors_in(problems), sorted(names - {result.pipe for result in results}), unused)


def run_tests(
    pipe: Pipe, environment: Environment, tree: FileTree, enrich: Enrich | None = None
) -> list[TestResult]:
    """Never raises: a test that cannot run fails, with the cause."""
    return list(_results(pipe, environment, tree, enrich)) if pipe.state != "absent" else []


def test_problems(pipe: Pipe, environment: Environment, tree: FileTree) -> list[Problem]:
    """For plan, apply and run. A refusal alone freezes nothing, since real events may differ."""
    problems = []
    for result in run_tests(pipe, environment, tree):
        if not all(failure.is_refusal for failure in result.failures):
            problems.append(failure_problem(result))
        elif result.failures and "test-refused" not in pipe.silenced:
            problems.append(replace(failure_problem(result), severity="warning", code="test-refused"))
    return problems


def failure_problem(result: TestResult) -> Problem:
    return Problem(
        result.position,
        "error",
        "test-failed",
        f'the test "{result.name}" fails: {result.failures[0].summary}',
        "Run `pipectl test` for the whole difference, and fix the pipe or the test.",
    )


def given_record(test: PipeTest, pipe: CompiledPipe, tree: FileTree) -> Record:
    """Raises PipectlError."""
    given = test.given
    if "payload" in given:
        return pipe.wrap(given["payload"])
    if "record" in given:
        return pipe.format.whole(given["record"])
    field, read = ("recordFile", file_record) if "recordFile" in given else ("payloadFile", file_payload)
    return read(tree.read(given[field], MAX_EVENT_BYTES), given[field], pipe)


def given_response(test: PipeTest) -> Any:
    return test.given.get("enrichmentResponse", MISSING)


def function_answer(pipe: Pipe, trace: Trace, enrich: Enrich | None) -> str | None:
    """None where the event does not reach a function that `enrich` has."""
    call = trace.enrichment
    if not (enrich and call) or call.objections or (batch := batch_array([call])) is None:
        return None
    try:
        return enrich(pipe.spec["enrichment"]["arn"], batch)
    except PipectlError as error:
        raise PipectlError(trace.hide(str(error))) from None


def _results(
    pipe: Pipe, environment: Environment, tree: FileTree, enrich: Enrich | None
) -> Iterator[TestResult]:
    compiled = None
    for test in pipe.tests:
        needs_function = False
        try:
            compiled = compiled or CompiledPipe(pipe, environment)
            record = given_record(test, compiled, tree)
            trace = compiled.trace(record, given_response(test))
            found = tuple(failures(test.expect, trace, environment))
            if (answer := function_answer(pipe, trace, enrich)) is not None:
                trace, as_written = compiled.trace(record, answer), found
                found = tuple(failures(test.expect, trace, environment))
                needs_function = bool(as_written) and not found
            notes = trace.all_notes
        except PipectlError as error:
            found, notes = (UnmetExpectation(Mask(pipe.spec)(f"it cannot run: {error}")),), ()
        position = pipe.origin.locate("tests", test.index)
        yield TestResult(environment.name, pipe.name, test.name, position, found, notes, needs_function)
