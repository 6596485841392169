"""The third stage: grants approvals, and spreads the objections that are left to the pipes that depend."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from operator import attrgetter
from typing import NamedTuple

from pipectl.model.codes import codes_of
from pipectl.plan import reasons
from pipectl.plan.approvals import RISK, grants, is_enforced, is_standing, pipe_of, token_for
from pipectl.plan.entries import approving_entries, entries_for, is_for_the_project
from pipectl.plan.model import Objection, PlannedPipe, Proposal, Proposals
from pipectl.plan.order import generation, lasting_generation
from pipectl.plan.world import Request, World

_values_of = attrgetter(*(field.name for field in fields(Proposal)))


class Resolution(NamedTuple):
    pipes: dict[str, PlannedPipe]
    tokens: set[str]  # all that some step needs, whether or not they are given, and the entries that it uses


def as_planned(proposal: Proposal) -> PlannedPipe:
    return PlannedPipe(*_values_of(proposal))


def resolve(
    world: World, request: Request, proposals: Proposals, objections: Iterable[Objection]
) -> Resolution:
    """The result does not depend on the order of the objections."""
    pipes = {name: as_planned(proposal) for name, proposal in proposals.by_name.items()}
    raised, tokens = defaultdict(list), _Tokens(world, request, pipes)
    for objection in sorted(objections, key=lambda each: (each.code, each.message)):
        pipe = pipes[objection.pipe]
        if objection.is_waived or objection.row.warns:
            pipes[pipe.name] = replace(
                pipe, warnings=(*pipe.warnings, Objection(objection.code, objection.message))
            )
        if not objection.is_waived:
            raised[pipe.name].append(objection)
    left = {name: tokens.ungranted(pipes[name], _ranked(each)) for name, each in raised.items()}
    for name in {*left, *(other for each in left for other in pipes[each].unit)}:
        shared = _ranked(each for member in (name, *pipes[name].unit) for each in left.get(member, ()))
        if name in left or pipes[name].action != "none":
            pipes[name] = tokens.blocked(pipes[name], shared)
    return Resolution(spread(pipes), tokens.needed)


def spread(pipes: Mapping[str, PlannedPipe]) -> dict[str, PlannedPipe]:
    """Blocks each pipe for the reasons that block its unit, and what it waits for."""
    pipes, linked = dict(pipes), [name for name, pipe in pipes.items() if pipe.unit or pipe.waits_for]
    is_settled = False
    while not is_settled:
        is_settled = True
        for pipe in map(pipes.__getitem__, linked):
            theirs = (each for name in (*pipe.unit, *pipe.waits_for) for each in pipes[name].blockers)
            added = [each for each in theirs if each not in pipe.blockers]
            if added and pipe.action == "none":
                # A pipe with nothing to do needs no reason, and its tags can wait.
                pipes[pipe.name] = replace(pipe, goal=None)
            elif added:
                pipes[pipe.name] = replace(pipe, blockers=tuple(_ranked((*pipe.blockers, *added))))
                is_settled = False
    return pipes


def is_covered(objection: Objection) -> bool:
    """Whether it is among what one token approves for a pipe, and so a mass change's token too."""
    return objection.row.rank < codes_of("blocked")["mass-change"].rank


def _ranked(objections: Iterable[Objection]) -> list[Objection]:
    return sorted(dict.fromkeys(objections), key=lambda each: (each.row.rank, each.code, each.message))


class _Tokens:
    def __init__(self, world: World, request: Request, pipes: Mapping[str, PlannedPipe]) -> None:
        self.needed: set[str] = set()
        self._as_stored: dict[str, str] = {}  # the form that a token has in manifests from 0.2.0, if another
        self._world, self._request, self._pipes = world, request, pipes

    def ungranted(self, pipe: Proposal, objections: list[Objection]) -> list[Objection]:
        """Gives the pipe's risks their token, and leaves out all that is approved by itself."""
        objections = [each for each in objections if not self._is_approved_in_words(pipe, each)]
        for at, each in enumerate(objections) if self._world.is_assumed else ():
            if each.approval and not each.batch:
                entries = entries_for(self._world, pipe, each.code)
                is_project_wide = is_for_the_project(self._world, pipe, each.code)
                objections[at] = replace(each, entries=entries, is_for_the_project=is_project_wide)
        if risks := [each for each in objections if each.approval == RISK]:
            token = self._token_of(pipe, risks)
            objections = [replace(each, approval=token) if each in risks else each for each in objections]
        return [
            each
            for each in objections
            if each.batch
            or not each.approval
            or not self._grants(
                pipe.name, each.approval, [o for o in objections if o.approval == each.approval]
            )
        ]

    def blocked(self, pipe: PlannedPipe, objections: list[Objection]) -> PlannedPipe:
        """Makes one token of all that the plan shows for a pipe. The two pipes of a rename get the same."""
        covered = [each for each in objections if each.approval and is_covered(each)]
        masses = [each for each in objections if each.batch]
        blockers = [self._advised(o, o.approval, [o]) for o in objections if o not in (*covered, *masses)]
        if covered and self._grants(pipe_of(token := self._combined(covered)), token, covered):
            covered = []
        for mass in masses:
            is_granted = self._grants(pipe.name, str(mass.approval), [*covered, mass])
            if pipe.goal and (is_granted or mass.message):
                history = replace(pipe.goal.history, batch=mass.batch)
                pipe = replace(pipe, goal=replace(pipe.goal, history=history))
                covered = (
                    [] if is_granted else [replace(each, how_to_unblock="") for each in (*covered, mass)]
                )
                token = str(mass.approval)
        blockers += (self._advised(each, token, covered) for each in covered)
        return replace(pipe, blockers=tuple(_ranked(blockers)))

    def _is_approved_in_words(self, pipe: Proposal, objection: Objection) -> bool:
        """Whether a standing approval or an entry approves it."""
        if objection.batch or not objection.approval:
            return False
        entries = [] if objection.is_outside_git else approving_entries(self._world, pipe, objection.code)
        self.needed.update(entries)
        return bool(entries) or is_standing(self._world, self._request, pipe.name, objection.code)

    def _grants(self, name: str, token: str, objections: list[Objection]) -> bool:
        forms, codes = {token, self._as_stored.get(token, token)}, [each.code for each in objections]
        self.needed |= forms
        return any(grants(self._world, self._request, name, form, codes) for form in forms)

    def _token_of(self, pipe: Proposal, risks: list[Objection]) -> str:
        assert pipe.goal
        codes = [risk.code for risk in risks]

        def token(moment: object) -> str:
            assert pipe.goal
            return token_for(
                self._world, pipe.name, codes[0], pipe.goal.state, pipe.goal.digest, moment, codes
            )

        lasting = token(lasting_generation(pipe))
        self._as_stored[lasting] = token(generation(pipe))
        return lasting

    def _combined(self, objections: list[Objection]) -> str:
        """A replacement's or a rename's token gives it its name, which tells what it was for."""
        leading = {o.approval for o in objections if o.code in ("replacement", "rename") and self._creates(o)}
        tokens = sorted({str(each.approval) for each in objections}, key=lambda t: (t not in leading, t))
        if not tokens[1:]:
            return tokens[0]
        name, action = pipe_of(tokens[0]), tokens[0].split(":")[1]
        token = token_for(self._world, name, action, sorted(tokens))
        self._as_stored[token] = token_for(
            self._world, name, action, sorted(self._as_stored.get(t, t) for t in tokens)
        )
        return token

    def _creates(self, objection: Objection) -> bool:
        return bool((goal := self._pipes[objection.pipe].goal) and goal.creates)

    def _advised(self, objection: Objection, token: str | None, covered: list[Objection]) -> Objection:
        """Adds how to approve it, with a token that stands for all of `covered`."""
        if token is None:
            return objection
        places = {each.row.approved_in for each in covered}
        # The command names no pipe, since a rename or a mass change shows only in a plan of all.
        way = reasons.run(f"pipectl apply --env {self._world.environment.name} --approve {token}")
        if "command line" in places:
            way += ". A token in git does not count"
        elif "project" in places or is_enforced(self._world, objection.pipe, [each.code for each in covered]):
            way = f"add {token} under approve in pipectl.yaml, or {way}"
        else:
            way = f"add {token} under lifecycle.approve, or {way}"
        advice = f"{objection.how_to_unblock} To {objection.row.approval_is_to}, {way}."
        return replace(objection, approval=token, how_to_unblock=advice.lstrip())
