// Slims a session that DSH holds: on `/slim`, and by itself. held.py decides whether and how; this file finds the moment.
import { randomUUID } from 'node:crypto'
import { statSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { holdSessions } from './handles.mjs'

/**
 * @typedef {import('./handles.mjs').Held} Held
 * @typedef {{kind: 'success' | 'error', text: string}} Outcome as DSH's commands have it
 * @typedef {{idle: number, bytes: number, tokens: number | null}} Marks
 * @typedef {{keep?: string, text: string, timeout: number}} Approval
 *
 * @typedef {object} Watch what is known of one open session
 * @property {number} lastTurn when it ended
 * @property {boolean} isBusy with a dry run or a slim
 * @property {boolean} [isStale] so consider it again afterwards
 * @property {string} [config] the stamp of the config.toml that `marks` and `approval` follow from
 * @property {Marks[]} [marks]
 * @property {Approval} [approval] it waits for the agent to come to rest
 * @property {number} notBefore after a failure
 * @property {NodeJS.Timeout} [timer]
 */

const CHAT_VIEW = 'SessionController'
const PLAN_TIMEOUT = 300_000
// Messages wait for the slim, so it gets only so long: this, or ten times the dry run.
const LEAST_TIMEOUT = 30_000
const PAUSE_AFTER_FAILURE = 600_000
const TIME_TO_SHOW = 500
const LONGEST_TIMER = 2 ** 31 - 1

/** @type {(text: string) => Outcome} */
const refusal = (text) => ({ kind: 'error', text })
/** @type {import('./bridge.mjs').Reply} */
const NOT_CLOSED = { error: { code: 'not-closed', message: 'DSH could not close the session. Nothing was changed.' } }

/**
 * @param {import('./dsh.js').Context} ctx
 * @param {import('./index.mjs').Host} host
 */
export function apply(ctx, host) {
  ctx.inject(['agents', 'sessions', 'sessionPersistence', 'tokenMeter'], (ctx) => {
    try {
      start(ctx, host)
    } catch (error) {
      host.status.off('other-dsh', error instanceof Error ? error.message : String(error))
    }
  })
}

/**
 * @param {import('./dsh.js').Context} ctx
 * @param {import('./index.mjs').Host} host
 */
function start(ctx, { home, ask, tr, status }) {
  for (const [service, method] of [['sessions', 'flush'], ['sessionPersistence', 'stat'], ['tokenMeter', 'measure']]) {
    if (typeof ctx[service][method] !== 'function') throw new Error(`${service}.${method}`)
  }
  const busy = refusal(tr('A turn, a job, a subagent or a goal is at work. Nothing was changed. Send /slim again afterwards.'))
  const unloaded = new AbortController()
  let isOff = false
  let hasSeenActivity = false
  /** @param {string} what */
  const turnOff = (what) => {
    isOff = true
    status.off('other-dsh', what)
  }
  const sessions = holdSessions(ctx, turnOff)
  /** @type {WeakMap<Held, Watch>} */
  const watches = new WeakMap()
  ctx.effect(() => () => unloaded.abort())
  if (!isOff) status.on()

  /** @param {Held} held */
  function watchOf(held) {
    const watch = watches.get(held) ?? { lastTurn: Date.now(), isBusy: false, notBefore: 0 }
    watches.set(held, watch)
    return watch
  }

  /** @type {(id: string) => Promise<{kind: string}[]>} */
  const activity = (id) => ctx.waterfall('workspace/session-activity', { sessionId: id }, async () => [])

  /** A release would kill a job and disarm a goal. Schedules are delivered all the same. @param {Held} held */
  async function isAtWork(held) {
    if ((await activity(held.id)).some(({ kind }) => kind !== 'schedule')) return true
    const { agent } = held.handle
    const goal = ctx.get('goals')?.get(agent)
    return agent.inbox.hasPending || (goal !== undefined && goal.activation !== 'disarmed')
  }

  /** Asking for activity would not fail if DSH renamed the event, so see once that it reports a turn. @param {any} agent */
  async function checkActivity(agent) {
    hasSeenActivity = true
    if (!(await activity(agent.id)).some(({ kind }) => kind === 'turn')) turnOff('workspace/session-activity')
  }

  /** @type {(held: Held, op: string, keep: string | undefined) => import('./bridge.mjs').Request} */
  function request(held, op, keep) {
    const tokens = Math.round(ctx.tokenMeter.measure(held.handle.agent.session).totalTokens)
    const idle = (Date.now() - watchOf(held).lastTurn) / 1000
    return { op, session: held.id, keep, in_chat_view: held.owner === CHAT_VIEW, tokens, idle }
  }

  /** @type {(held: Held, keep: string | undefined, reply: import('./bridge.mjs').Reply) => Outcome} */
  function outcomeOf(held, keep, { result, error }) {
    const watch = watchOf(held)
    if (error) {
      if (keep === undefined) watch.notBefore = Date.now() + PAUSE_AFTER_FAILURE
      if (error.code !== 'bad-keep') status.did('slim-failed', { session: held.id, detail: (error.stored ?? error).message })
      return refusal(error.said ?? `${tr(error.message)} ${error.hint ?? ''}`.trim())
    }
    if (keep === undefined) watch.marks = Array.isArray(result.marks) ? result.marks : []
    else if (result.outcome === 'slimmed') watch.marks = watch.approval = undefined
    return { kind: 'success', text: String(result.said ?? result.text) }
  }

  /** @type {(held: Held, keep?: string) => Promise<Approval | Outcome>} */
  async function dryRun(held, keep) {
    await ctx.sessions.flush(held.handle.agent.session)
    const began = Date.now()
    const reply = await ask(request(held, 'held-plan', keep), { signal: unloaded.signal, timeout: PLAN_TIMEOUT })
    if (reply.result?.outcome !== 'go') return outcomeOf(held, keep, reply)
    return { keep, text: String(reply.result.said ?? reply.result.text), timeout: Math.max(LEAST_TIMEOUT, 10 * (Date.now() - began)) }
  }

  /** @type {(held: Held, approval: Approval) => Promise<Outcome>} */
  async function slim(held, { keep, timeout }) {
    const session = held.id
    const order = request(held, 'held-apply', keep)
    let reply = NOT_CLOSED
    const pause = await sessions.release(held, {
      mayClose: async () => !isOff && !(await isAtWork(held)),
      whileClosed: async (signal) => (reply = await ask(order, { signal, timeout })),
      async ifRefused(signal) {
        if (reply.result?.outcome !== 'slimmed') return
        reply = await ask({ op: 'held-undo', session, backup: reply.result.backup }, { signal, timeout })
        turnOff('agents.resume')
      },
      onWait: () => status.did('waiting-to-reopen', { session }),
    })
    if (pause === undefined) return busy
    const outcome = outcomeOf(held, keep, reply)
    if (reply.result) status.did(reply.result.outcome === 'slimmed' ? 'slimmed' : 'not-slimmed', { session, detail: reply.result.stored ?? reply.result.text, pause })
    return outcome
  }

  /** The tab stops at the release and must have shown `approval.text` by then. @type {typeof slim} */
  async function slimInChatView(held, approval) {
    await sleep(TIME_TO_SHOW)
    const outcome = await slim(held, approval)
    show(held, outcome)
    return outcome
  }

  /** A line in the chat view that the model does not see. @type {(held: Held, outcome: Outcome) => void} */
  function show(held, outcome) {
    if (sessions.find(held.id) !== held) return
    const { session } = held.handle.agent
    const commandId = `dshslim-${randomUUID()}`
    session.append('command/run', { commandId, name: 'slim', args: '', source: { kind: 'user' } })
    session.append('command/done', { commandId, ...outcome })
  }

  /**
   * One thing at a time for each session. Never rejects.
   * @type {(held: Held, action: () => Promise<Outcome | void>) => Promise<Outcome | void>}
   */
  async function alone(held, action) {
    const watch = watchOf(held)
    watch.isBusy = true
    try {
      return await action()
    } catch (error) {
      watch.notBefore = Date.now() + PAUSE_AFTER_FAILURE
      status.did('slim-failed', { session: held.id, detail: String(error) })
      return refusal(tr('The slim failed: {error}').replace('{error}', () => String(error)))
    } finally {
      watch.isBusy = false
      if (watch.isStale) setImmediate(consider, held)
      watch.isStale = false
    }
  }

  /** @type {(invocation: {agent: any, rawInput: string}) => Promise<Outcome | void> | Outcome} */
  function command({ agent, rawInput }) {
    const held = sessions.find(agent.id)
    if (isOff) return refusal(tr('dshslim cannot slim open sessions in this release of DSH. Quit DSH, then run `dshslim slim`.'))
    if (!held) return refusal(tr('dshslim can slim only a main session that was opened after the plugin was loaded. Restart DSH, then send /slim again.'))
    if (held.owner === 'acp') return refusal(tr('An ACP client would lose this session. Close it there, then run `dshslim slim`.'))
    if (watchOf(held).isBusy) return refusal(tr('dshslim is already at work on this session. Wait a moment.'))
    const early = Promise.withResolvers()
    const final = alone(held, async () => {
      if (await isAtWork(held)) return busy
      const approval = await dryRun(held, rawInput)
      if ('kind' in approval) return approval
      if (held.owner !== CHAT_VIEW) return slim(held, approval)
      early.resolve({ kind: 'success', text: approval.text })
      return slimInChatView(held, approval)
    })
    return Promise.race([early.promise, final])
  }

  /** Whether dshslim wants to be asked now. If it will later, this sets the timer. @param {Held} held */
  async function hasReachedMark(held, marks = watchOf(held).marks) {
    const watch = watchOf(held)
    clearTimeout(watch.timer)
    if (!marks) return true
    if (!marks.length) return false
    const bytes = (await ctx.sessionPersistence.stat(held.id))?.sizeBytes ?? 0
    const { totalTokens } = ctx.tokenMeter.measure(held.handle.agent.session)
    const reached = marks.filter((mark) => bytes >= mark.bytes || totalTokens >= (mark.tokens ?? Infinity))
    const wait = Math.min(...reached.map((mark) => watch.lastTurn + 1000 * mark.idle - Date.now()))
    if (wait > 0 && wait <= LONGEST_TIMER) watch.timer = setTimeout(consider, wait + 1, held).unref()
    return wait <= 0
  }

  /** @param {Held} held */
  function consider(held) {
    const watch = watchOf(held)
    clearTimeout(watch.timer)
    if (isOff || unloaded.signal.aborted || held.owner === 'acp' || sessions.find(held.id) !== held) return
    if (watch.isBusy) return void (watch.isStale = true)
    void alone(held, async () => {
      const file = statSync(join(home, 'dshslim', 'config.toml'), { throwIfNoEntry: false })
      const config = file && `${file.mtimeMs} ${file.size}`
      if (config !== watch.config) Object.assign(watch, { config, marks: undefined, approval: undefined, notBefore: 0 })
      if (!config || Date.now() < watch.notBefore) return
      if (!watch.approval) {
        const { lastTurn } = watch
        if (!(await hasReachedMark(held))) return
        const idle = (Date.now() - lastTurn) / 1000
        const approval = await dryRun(held)
        if ('kind' in approval) {
          // dshslim may want a longer pause, which may have passed while it ran.
          const isAhead = (/** @type {Marks} */ mark) => mark.idle > idle
          if (await hasReachedMark(held, watch.marks?.filter(isAhead) ?? [])) watch.isStale = true
          return
        }
        if (held.owner === CHAT_VIEW) {
          if (watch.lastTurn !== lastTurn || (await isAtWork(held))) return // the user is back
          show(held, { kind: 'success', text: approval.text })
          return slimInChatView(held, approval)
        }
        watch.approval = approval
      }
      if ((await slim(held, watch.approval)) !== busy) watch.approval = undefined
    })
  }

  ctx.on('agent/status', ({ agent, status }) => {
    const held = sessions.find(agent.id)
    if (!held) return
    watchOf(held).lastTurn = Date.now()
    if (status === 'idle') consider(held)
    else if (!hasSeenActivity) checkActivity(agent).catch(() => turnOff('workspace/session-activity'))
  })

  ctx.inject(['commands'], (ctx) => {
    const description = tr('Make this session small again; what is taken out stays searchable')
    ctx.commands.register({ name: 'slim', description, input: { hint: tr('[turns to keep]') }, handler: command })
  })
}
