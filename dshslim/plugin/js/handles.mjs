// Closes a session for a moment and reopens it for its owner. DSH has no public way to do that: this file wraps its
// internals, and is the only one that does.
import { AsyncLocalStorage } from 'node:async_hooks'
import { setImmediate as nextTick, setTimeout as sleep } from 'node:timers/promises'

/**
 * One open session.
 * @typedef {object} Held
 * @property {string} id
 * @property {string} owner the name of the plugin that opened it
 * @property {any} registry the owner's view of the `agents` service
 * @property {{agentOptions: unknown, setup: unknown}} options
 * @property {any} handle DSH's own `{agent, dispose}`
 * @property {{agent: any}} latest all that a former Agent object keeps alive
 * @property {Gap} [gap]
 *
 * The time for which a session is closed.
 * @typedef {object} Gap
 * @property {unknown[][]} queue the arguments of each `send` meanwhile
 * @property {Set<any>} parked the agents whose `send` goes to the queue
 * @property {AbortController} stop
 * @property {boolean} isAbandoned the owner has closed the session
 * @property {PromiseWithResolvers<void>} written the log is as it will stay
 * @property {PromiseWithResolvers<void>} over
 *
 * @typedef {object} Work
 * @property {() => Promise<boolean>} mayClose
 * @property {(signal: AbortSignal) => Promise<unknown>} whileClosed
 * @property {(signal: AbortSignal) => Promise<unknown>} ifRefused called once, if DSH does not open the log again
 * @property {() => void} onWait called once, if another process has taken the session
 */

const ORIGINAL = Symbol.for('cordis.original')
const AGENT_METHODS = ['send', 'followup', 'steer', 'inject', 'cancel', 'whenIdle', 'runMaintenance']
const TRIES_BEFORE_UNDO = 2
const MOST_TRIES = 10
const LONGEST_PAUSE = 2000
// A dshslim that outlived a killed DSH may be in the middle of its swap when the next DSH starts.
const PATIENCE_AT_OPENING = 3000

/** Holds the gap in what DSH does to close a session for it. */
const closing = new AsyncLocalStorage()

/** @param {any} error */
const isTaken = (error) => error?.name === 'SessionAlreadyOwnedError'

/**
 * Throws, before it has wrapped anything, if this DSH is not built as expected.
 * @param {import('./dsh.js').Context} ctx
 * @param {(what: string) => void} onDifference for what shows only once an agent exists
 */
export function holdSessions(ctx, onDifference) {
  const agents = ctx.agents[ORIGINAL]
  const missing = ['create', 'resume', 'get'].find((name) => typeof agents?.[name] !== 'function')
  if (missing) throw new Error(`agents.${missing}`)
  const { create, resume, get } = agents
  /** @type {Map<string, Held>} */
  const sessions = new Map()
  /** @type {(id: string) => Promise<any>} */
  let observe = async () => {}
  let isUnloading = false

  /** @type {(registry: any, options: any, handle: any) => any} */
  function capture(registry, options, handle) {
    if (isUnloading || options?.parentAgent) return handle
    const difference = differenceIn(registry, handle)
    if (difference) {
      onDifference(difference)
      return handle
    }
    const { agent } = handle
    const kept = { agentOptions: options.agentOptions, setup: options.setup }
    /** @type {Held} */
    const held = { id: agent.id, owner: registry.ctx.fiber.name, registry, options: kept, handle, latest: { agent } }
    sessions.set(held.id, held)
    return handleFor(held)
  }

  /** @param {Held} held */
  function handleFor(held) {
    return {
      get agent() {
        return agentOf(held)
      },
      async dispose() {
        if (held.gap) {
          held.gap.isAbandoned = true
          held.gap.stop.abort()
          await held.gap.over.promise
        }
        return held.handle.dispose()
      },
    }
  }

  /** DSH shows the new agent before `resume` returns. It must not overtake the queue. @param {Held} held */
  function agentOf(held) {
    if (!held.gap) return held.handle.agent
    return park(get.call(agents, held.id) ?? held.handle.agent, held.gap)
  }

  wrap(ctx, agents, {
    /** @param {any} options */
    async create(options, /** @type {unknown[]} */ ...rest) {
      return capture(this, options, await create.call(this, options, ...rest))
    },
    /** @param {any} options */
    async resume(options, /** @type {unknown[]} */ ...rest) {
      const id = options?.resumeSessionId
      await sessions.get(id)?.gap?.over.promise
      for (const until = Date.now() + PATIENCE_AT_OPENING; ; await sleep(100)) {
        try {
          return capture(this, options, await resume.call(this, options, ...rest))
        } catch (error) {
          if (!isTaken(error) || get.call(agents, id) || Date.now() > until) throw error
        }
      }
    },
    /** @param {string} id */
    get(id, /** @type {unknown[]} */ ...rest) {
      const held = sessions.get(id)
      return held?.gap ? agentOf(held) : get.call(this, id, ...rest)
    },
  })

  ctx.inject(['sessionQuery'], (ctx) => {
    const query = ctx.sessionQuery[ORIGINAL]
    const observeSession = query?.observeSession
    if (typeof observeSession !== 'function') return onDifference('sessionQuery.observeSession')
    observe = (id) => observeSession.call(ctx.sessionQuery, id)
    wrap(ctx, query, {
      /** A page that got the old log would ignore all that follows. @param {string} id */
      async observeSession(id, /** @type {unknown[]} */ ...rest) {
        await sessions.get(id)?.gap?.written.promise
        return observeSession.call(this, id, ...rest)
      },
    })
  })

  ctx.on('agent/disposed', ({ agent }) => {
    if (!sessions.get(agent.id)?.gap) sessions.delete(agent.id)
  })

  ctx.effect(() => {
    const stopAll = () => sessions.forEach(({ gap }) => gap?.stop.abort())
    process.on('exit', stopAll)
    return () => {
      isUnloading = true
      process.off('exit', stopAll)
      stopAll()
      return Promise.all([...sessions.values()].map(({ gap }) => gap?.over.promise))
    }
  })

  /** @type {(held: Held, gap: Gap, work: Work) => Promise<any>} */
  async function reopen(held, gap, work) {
    // Even at a shutdown, what has arrived goes into the log, as it would have without us.
    const isNeeded = () => !gap.isAbandoned || gap.queue.length > 0
    for (let tries = 0, waits = 0; isNeeded(); await sleep(Math.min(50 * 2 ** (tries + waits), LONGEST_PAUSE))) {
      try {
        return await resume.call(held.registry, { ...held.options, resumeSessionId: held.id })
      } catch (error) {
        if (isUnloading || gap.isAbandoned) throw error
        if (isTaken(error)) {
          if (!waits++) work.onWait()
        } else if (++tries === MOST_TRIES) throw error
        else if (tries === TRIES_BEFORE_UNDO) await work.ifRefused(gap.stop.signal)
      }
    }
  }

  return {
    /** @param {string} id */
    find: (id) => sessions.get(id),

    /**
     * Resolves to the length of the pause in milliseconds, or to undefined if the agent is at work and nothing was
     * done. Rejects if the session could not be reopened.
     * @param {Held} held
     * @param {Work} work
     */
    async release(held, work) {
      const old = held.handle.agent
      if (isUnloading || held.gap || sessions.get(held.id) !== held || old.status !== 'idle') return undefined
      const began = performance.now()
      /** @type {Gap} */
      const gap = (held.gap = {
        queue: [],
        parked: new Set(),
        stop: new AbortController(),
        isAbandoned: false,
        written: Promise.withResolvers(),
        over: Promise.withResolvers(),
      })
      // Input is held back from here on. Otherwise a busy chat would always start its next turn first.
      park(old, gap)
      standIn(old, held.latest, gap)
      let handle = held.handle
      try {
        await nextTick() // the owner reads the reply first
        if (!(await work.mayClose()) || gap.stop.signal.aborted || !claim(old)) return undefined
        handle = undefined
        try {
          await closing.run(gap, () => held.handle.dispose())
          await work.whileClosed(gap.stop.signal)
          // DSH keeps the old log in memory until it reads the new one.
          ;(await observe(held.id))?.[Symbol.dispose]()
        } catch {
          // Whatever went wrong, the owner must get its session back.
        }
        gap.written.resolve()
        handle = await reopen(held, gap, work)
        return Math.round(performance.now() - began)
      } finally {
        endGap(held, gap, handle)
      }
    },
  }

  /** `handle` is the one to go on with, if there is any. @type {(held: Held, gap: Gap, handle: any) => void} */
  function endGap(held, gap, handle) {
    const old = held.handle.agent
    held.gap = undefined
    for (const agent of gap.parked) for (const name of ['send', 'cancel', 'whenIdle']) delete agent[name]
    gap.written.resolve()
    gap.over.resolve()
    if (!handle || get.call(agents, held.id) !== handle.agent) return void sessions.delete(held.id)
    held.handle = handle
    held.latest.agent = handle.agent
    if (handle.agent !== old) forward(old, held.latest)
    for (const message of gap.queue.splice(0)) handle.agent.send(...message)
  }
}

/**
 * Whether the agent is really at rest: its `status` says idle during a /compact too. `dispose` must follow at once.
 * @param {any} agent
 */
function claim(agent) {
  try {
    return !agent.inbox.hasPending && Boolean(agent.runMaintenance(async () => {}))
  } catch {
    return false
  }
}

/** @type {(registry: any, handle: any) => string | undefined} */
function differenceIn(registry, handle) {
  const agent = handle?.agent
  if (typeof registry?.ctx?.fiber?.name !== 'string') return 'ctx.fiber.name'
  if (Object.keys(handle ?? {}).sort().join() !== 'agent,dispose') return 'the handle of an agent'
  if (!Object.isExtensible(agent) || typeof agent.inbox?.hasPending !== 'boolean') return 'agent.inbox.hasPending'
  const missing = AGENT_METHODS.find((name) => typeof Object.getPrototypeOf(agent)[name] !== 'function')
  // Input that does not pass through `send` would miss the queue.
  const direct = ['followup', 'steer', 'inject'].find((name) => !String(agent[name]).includes('this.send('))
  return (missing ?? direct) && `agent.${missing ?? direct}`
}

/**
 * Puts `methods` on a service for as long as the plugin is loaded. One that another plugin has wrapped in turn stays.
 * @type {(ctx: import('./dsh.js').Context, service: any, methods: Record<string, Function>) => void}
 */
function wrap(ctx, service, methods) {
  ctx.effect(() => {
    const before = Object.getOwnPropertyDescriptors(service)
    Object.assign(service, methods)
    return () => {
      for (const [name, method] of Object.entries(methods)) {
        if (service[name] !== method) continue
        if (before[name]) Object.defineProperty(service, name, before[name])
        else delete service[name]
      }
    }
  })
}

/** @type {(agent: any, gap: Gap) => any} */
function park(agent, gap) {
  gap.parked.add(agent)
  agent.send = (/** @type {unknown[]} */ ...message) => void gap.queue.push(message)
  return agent
}

/**
 * The agent answers for the one to come, except to DSH as it closes it.
 * @type {(agent: any, latest: {agent: any}, gap: Gap) => void}
 */
function standIn(agent, latest, gap) {
  const { cancel, whenIdle } = agent
  agent.cancel = (/** @type {any} */ cause, /** @type {any} */ options) => {
    if (closing.getStore() === gap || cause?.kind === 'disposed') cancel.call(agent, cause, options)
    else if (!options?.keepInbox) gap.queue.length = 0
  }
  agent.whenIdle = () => {
    if (closing.getStore() === gap || !gap.queue.length) return whenIdle.call(agent)
    return gap.over.promise.then(() => latest.agent.whenIdle())
  }
}

/**
 * An owner that kept the Agent object reaches the new one through it, and the old history can leave memory.
 * @type {(old: any, latest: {agent: any}) => void}
 */
function forward(old, latest) {
  for (const key of Reflect.ownKeys(old)) Reflect.deleteProperty(old, key)
  /** @type {ProxyHandler<object>} */
  const toLatest = {
    get(_, key) {
      const value = latest.agent[key]
      return typeof value === 'function' ? (/** @type {unknown[]} */ ...all) => latest.agent[key](...all) : value
    },
  }
  Object.setPrototypeOf(old, new Proxy({}, toLatest))
}
