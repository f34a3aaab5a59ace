"""The master's logic: routes each event to the part whose job it is."""

from random import Random

import structlog

from blizzard.actors.master.budget import Budget
from blizzard.actors.master.commits.decider import Commits
from blizzard.actors.master.commits.gathering import Gathering
from blizzard.actors.master.commits.scheduler import Scheduler
from blizzard.actors.master.leasing.dequeue import Dequeue
from blizzard.actors.master.leasing.grants import Grants
from blizzard.actors.master.leasing.pickers import Pickers
from blizzard.actors.master.leasing.recent import RecentBatches
from blizzard.actors.master.leasing.waiters import Waiters
from blizzard.actors.master.replicas.copying import Copying
from blizzard.actors.master.replicas.inventory import Inventory
from blizzard.actors.master.replicas.landing import Landing
from blizzard.actors.master.replicas.membership import Membership
from blizzard.actors.master.replicas.placement import Placer
from blizzard.actors.master.replicas.repair import Repair
from blizzard.actors.master.replicas.slowness import Slowness
from blizzard.actors.master.replicas.upgrade import Upgrade
from blizzard.actors.master.reports.backups import Backups
from blizzard.actors.master.reports.clients import page_of_clients
from blizzard.actors.master.reports.endings import Endings
from blizzard.actors.master.reports.listing import Listings
from blizzard.actors.master.reports.stats import Stats
from blizzard.actors.master.reports.status import Status
from blizzard.actors.master.reports.topics import TopicReports
from blizzard.actors.master.reports.tracking import Tracking
from blizzard.actors.master.sessions import access
from blizzard.actors.master.sessions.allowances import Allowances
from blizzard.actors.master.sessions.crowd import Crowd
from blizzard.actors.master.sessions.presence import Sessions
from blizzard.actors.master.state.archive_reads import ARCHIVE_READ
from blizzard.actors.master.state.consequences import Consequences
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.records import Cause, Resolved
from blizzard.actors.master.timers.alarms import Alarms
from blizzard.actors.master.timers.janitor import Janitor
from blizzard.actors.runtime.contract import (
    Drained,
    Effect,
    Event,
    Finished,
    Outbox,
    Received,
    Tick,
    Undeliverable,
)
from blizzard.actors.runtime.storage.volume import Volume
from blizzard.wire import messages
from blizzard.wire.errors import NotDone
from blizzard.wire.messages import Message
from blizzard.wire.permits import Permit

_TICK_SECONDS = 0.05
_CHORES_TICK_SECONDS = 0.005
_RATE_TICK_SECONDS_MIN = 0.002
_UNRECORDED_LANDINGS_MAX = 7

logger = structlog.get_logger()


class Master:
    def __init__(
        self,
        volume: Volume,
        journal: Journal,
        now: float,
        address: str,
        dead_after: float,
        random: Random,
        is_one_node: bool = False,
    ) -> None:
        self._outbox = outbox = Outbox()
        self._address = address
        self.journal = journal
        self.state = journal.state
        journal.begin_incarnation(random.getrandbits(62))
        self._budget = budget = Budget()
        self._waiters = waiters = Waiters()
        self._membership = membership = Membership(volume, journal, outbox, dead_after, now)
        self._allowances = allowances = Allowances(self.state.root.sessions, random)
        self._sessions = Sessions(journal, waiters, outbox, allowances, budget, now)
        self._departures = self._sessions.departures
        self.crowd = Crowd()
        self._slowness = Slowness(self.state, membership, now)
        placer = Placer(membership, random, is_one_node)
        self._copying = copying = Copying(journal, membership)
        self._landing = landing = Landing(journal, membership, placer, copying, outbox, now)
        self._recent = recent = RecentBatches(self.state.catalog)
        gathering = Gathering(journal, landing, recent)
        self._scheduler = scheduler = Scheduler(journal, gathering, budget)
        self._tracking = Tracking(journal, outbox)
        self._progress, reads = self._tracking.progress, self._tracking.reads
        self._commits = Commits(
            journal,
            membership,
            placer,
            landing,
            gathering,
            allowances,
            outbox,
            budget,
            scheduler,
            reads,
        )
        self.upgrade = Upgrade(journal, membership)
        self._repair = Repair(self.state, membership, placer, copying, volume.tuning)
        self._inventory = Inventory(journal, membership, copying, random, now)
        self._grants = grants = Grants(self.state, membership, recent)
        self._pickers = pickers = Pickers(journal, budget)
        self._dequeue = Dequeue(journal, grants, waiters, outbox, budget, pickers)
        self._rate_waits = self._dequeue.rate_waits.heap
        self._last_tick_ms = 0
        self._alarms = Alarms(journal, budget)
        self._janitor = Janitor(journal, budget, volume.tuning.archive_bytes)
        self._pruning = self._janitor.pruning
        self._endings = Endings(journal, grants, reads, outbox, budget)
        self._dependencies = self.state.dependencies
        self._stats = Stats(self.state, pickers, grants, waiters)
        me = {"id": volume.identity.id, "address": address}
        self.status = Status(
            journal, membership, copying, self._inventory, self.upgrade, self._sessions.releases, me
        )
        self._listings = Listings(self.state, self._stats, self.status, outbox)
        self._topics = TopicReports(self.state, budget)
        self.backups = backups = Backups(journal, membership, copying.holds, reads, outbox, random)
        self.status.more_warnings += scheduler.warnings, self._topics.warnings, backups.warnings
        self._last_turn = now
        self._pause_seconds = _TICK_SECONDS + membership.suspect_after / 2
        journal.on_consequences = self._follow_up
        copying.delete_soon(journal.replayed_deletes)
        journal.replayed_deletes.clear()
        landing.keep_ids_ready()

    def handle(self, event: Event, now: float) -> list[Effect]:
        if now != self._last_turn:
            self._begin_turn(now)
        # In order of frequency, and not a `match`, whose class patterns cost more.
        if type(event) is Received:
            if type(event.peer) is bytes:
                self._on_message(event.peer, event.permit, event.message, now)
        elif type(event) is Drained:
            self._commits.end_turn(now)
            if self._departures.under_way:
                self._departures.step()
            if self._dependencies.has_chores:
                self.journal.record(Resolved(self._budget.dependants))
            self._dequeue.dispatch()
            if self._endings.busy:
                self._endings.step()
            if self._listings.waiting:
                self._listings.step()
            self._budget.renew()
        elif type(event) is Tick:
            self._on_tick(now, event.wall)
        elif type(event) is Undeliverable and type(event.peer) is bytes:
            self._sessions.on_undeliverable(event.peer, now)
            if isinstance(event.message, messages.Granted):
                self._dequeue.on_undeliverable(event.message)
            elif isinstance(event.message, messages.Keep):
                self._landing.avoid(event.message.node, now)
        elif type(event) is Finished and event.name == ARCHIVE_READ:
            self._tracking.on_finished(event)
        elif type(event) is Finished:
            self.journal.storage.on_finished(event, now)
        return self._outbox.take()

    def sync(self) -> None:
        self.journal.sync()

    def tick_interval(self) -> float:
        if (
            self._dequeue.busy
            or self._commits.postponed
            or self._alarms.busy
            or self._scheduler.busy
            or self._listings.waiting
            or self._pruning.overdue
            or self._endings.busy
            or self._dependencies.has_chores
            or (self._departures.under_way and self._departures.busy)
        ):
            return 0.0
        has_chores = self._janitor.busy or self._sessions.unswept
        interval = _CHORES_TICK_SECONDS if has_chores else _TICK_SECONDS
        if self._rate_waits:
            # Each tick that a rate's waiters lost would be lost to the rate itself.
            until_wait = (self._rate_waits[0][0] - self._last_tick_ms) / 1000
            return min(interval, max(_RATE_TICK_SECONDS_MIN, until_wait))
        return interval

    def _follow_up(self, consequences: Consequences) -> None:
        if consequences.offers:
            self._pickers.follow(consequences)
            self._dequeue.on_offers(consequences.offers)
            self._pruning.on_offers(consequences.offers)
            if self._endings.watched:
                self._endings.on_removals(consequences.removals)
            if consequences.result_bytes:
                self._pruning.on_results(consequences.removals, consequences.result_bytes)
        if consequences.alarms:
            self._alarms.add(consequences.alarms)
        if consequences.deletes:
            self._copying.delete_soon(consequences.deletes)
            self._recent.forget(consequences.deletes)

    def _begin_turn(self, now: float) -> None:
        last_ms = self.state.root.time_ms
        self.journal.set_time(now)
        if now - self._last_turn > self._pause_seconds:
            # The master itself was away, so the silence of others says nothing about them. Some
            # of the time still counts, or with recurring pauses nobody would ever be missed.
            excused = now - self._last_turn - self._pause_seconds / 2
            self._membership.excuse_pause(excused)
            self._sessions.excuse_pause(excused)
            self._alarms.excuse_pause(last_ms - int(1000 * _TICK_SECONDS))
        self._last_turn = now

    def _record_landings(self) -> None:
        self._landing.record_landings()
        self._dequeue.look_again_for_landings()

    def _on_tick(self, now: float, wall: float) -> None:
        self._last_tick_ms = self.state.root.time_ms
        # First, so that no node is forgotten while it has a copy that the catalog does not list.
        self._landing.record_landings()
        self._membership.on_tick(now)
        self._slowness.on_tick(now)
        self.upgrade.consider()
        self._landing.on_tick(now)
        self._landing.record_landings()
        self._sessions.on_tick(now)
        self.crowd.on_tick(now)
        self._commits.on_tick()
        self._dequeue.on_tick(now)
        if self._endings.deadlines:
            self._endings.on_tick(now)
        if self._progress.reports:
            self._progress.forget_some()
        self._scheduler.on_tick(now, wall)
        self._alarms.on_tick()
        self._janitor.on_tick(now)
        if self.backups.under_way:
            self.backups.on_tick(now)
        self._copying.on_tick(now)
        self._copying.send_deletes()
        self._inventory.on_tick(now)
        self._repair.on_tick(now)
        self.journal.tend(now, self._outbox)

    def _on_message(self, peer: bytes, permit: Permit | None, message: Message, now: float) -> None:
        if type(message) is messages.Kept:
            self._landing.on_kept(message, now)
            if self._landing.unrecorded and self._dequeue.awaits_landing:
                self._record_landings()
        elif isinstance(message, messages.Request):
            # An inline commit needs no earlier batch's nodes, and several cost less at once.
            allowed = _UNRECORDED_LANDINGS_MAX if type(message) is messages.InlineCommit else 0
            if len(self._landing.unrecorded) > allowed:
                self._record_landings()
            try:
                reply = self._answer(peer, permit, message, now)
            except NotDone as error:
                reply = messages.Refused(message.request, type(error).__name__, str(error))
            if reply is not None:
                self._outbox.send(peer, reply)
        elif isinstance(message, messages.Heartbeat):
            self._membership.on_heartbeat(peer, message, now)
            self.upgrade.consider()
            self._landing.keep_ids_ready()
        elif isinstance(message, messages.Echoed):
            self._slowness.on_echoed(message, now)
        elif isinstance(message, messages.FindLeader):
            self._outbox.send(peer, messages.LeaderAt(self._address, is_sender=True))
        elif isinstance(message, messages.Copied):
            self._copying.on_copied(message, now)
            self._repair.on_progress(now)
        elif isinstance(message, messages.Holdings):
            self._inventory.on_holdings(message, now)
        elif isinstance(message, messages.CheckReader):
            is_allowed = access.is_shared_with(self.state, message.batch, message.queues)
            head = message.node, self.state.stamp, message.tag, message.topic, message.batch
            self._membership.order(messages.ReaderChecked(*head, is_allowed))
        else:
            logger.warning("unexpected message dropped", kind=type(message).__name__)

    def _answer(
        self, peer: bytes, permit: Permit | None, request: messages.Request, now: float
    ) -> Message | None:
        if permit is not None:
            access.check(self.state, permit, request)
        match request:
            case messages.SessionRequest():
                if self._sessions.hear(peer, permit, request.session, now):
                    return self._answer_in_session(request, permit, now)
                return messages.SessionGone(request.request, request.session)
            case messages.Await():
                self._endings.on_await(peer, permit, request, now)
            case messages.Hello():
                self._sessions.on_hello(peer, permit, request, now)
            case messages.Locate():
                return self._grants.locate(request)
            case messages.Peek():
                return self._grants.peek(request, permit)
            case messages.Read():
                return self._grants.read(request, permit)
            case messages.Report():
                self._progress.on_report(request)
                return messages.Answer(request.request)
            case messages.ListClients():
                parts = self.state, self._sessions, self._waiters
                return messages.Answer(request.request, page_of_clients(*parts, request.after, now))
            case messages.Reopen():
                self._dequeue.note_seen(request.lease)
                return self._grants.reopen(request, permit)
            case messages.Replay():
                granted = self._grants.replay(request, permit)
                self._dequeue.note_seen(granted.lease)
                return granted
            case messages.Track():
                self._tracking.on_track(peer, permit, request)
            case messages.ListSchedules():
                return messages.Answer(request.request, self._scheduler.page(request.after, permit))
            case messages.GetStats():
                queue = self.state.queue_named(request.queue)
                report = self._stats.in_full if request.in_full else self._stats.of
                return messages.Answer(request.request, report(queue))
            case messages.GetStatus():
                self._listings.on_request(peer, permit, request)
            case messages.TopicRequest():
                return self._topics.answer(request, permit)
            case messages.ReadReplay():
                return self._grants.read_replay(request, permit)
            case messages.BeginBackup():
                return self.backups.begin(request, self._repair.last_client_work, now)
            case messages.BackupRequest():
                return self.backups.answer(peer, request, self._repair.last_client_work, now)
        return None

    def _answer_in_session(
        self, request: messages.SessionRequest, permit: Permit | None, now: float
    ) -> Message | None:
        match request:
            case messages.Commit():
                self.crowd.calls.append(request.session)
                self._commits.on_commit(request)
                if request.command is None:
                    self._repair.last_client_work = now
            case messages.Lease():
                self.crowd.calls.append(request.session)
                self._allowances.require_slot(request.session, request.slot)
                self._dequeue.on_lease(request, permit, now)
            case messages.Reserve():
                return self._commits.reserve(request)
            case messages.Ping():
                return self._on_ping(request)
        return None

    def _on_ping(self, ping: messages.Ping) -> messages.Pong:
        session = ping.session
        self._sessions.releases.note(session, ping.release)
        self._commits.void_below(session, ping.keep_from)
        slots = [(slot, *each) for slot, each in enumerate(ping.slots)] + list(ping.changed_slots)
        allowed = self._allowances.claim_slots(session, max(slots)[0] + 1) if slots else 0
        for slot, lowest_wanted, taken in slots:
            if slot < allowed:
                self._dequeue.reconcile(session, slot, lowest_wanted, taken)
        if ping.last:
            self._sessions.close(session, Cause.CLOSED)
        waiting = self._waiters.count_of_session(session)
        return messages.Pong(
            ping.request, self.state.stamp.incarnation, self.state.root.version, waiting
        )
