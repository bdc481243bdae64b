// What is on and what it last did, for `dshslim plugin status`. Each DSH process writes a file of its own.
import { randomUUID } from 'node:crypto'
import { mkdirSync, readdirSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'

/**
 * None of these throws. Codes are ids, which status.py puts into words; no text of a conversation belongs here.
 * @typedef {object} PartStatus
 * @property {() => void} on
 * @property {(code: string, detail?: string) => void} off
 * @property {(code: string, facts?: {session?: string, detail?: import('./bridge.mjs').Stored, [fact: string]: unknown}) => void} did
 */

const VERSION = 2
const HEARTBEAT = 30_000
const FILES_KEPT = 20

/**
 * @param {import('./dsh.js').Context} ctx
 * @param {string} folder the plugin's own
 * @returns {(part: string) => PartStatus}
 */
export function createStatus(ctx, folder) {
  const files = join(folder, 'status')
  const file = join(files, `${randomUUID()}.json`)
  /** @type {Record<string, {on: boolean, code?: string, detail?: string, last?: object}>} */
  const parts = {}
  const about = { version: VERSION, pid: process.pid, profile: ctx.get('profileContext')?.name, loaded: Date.now() }
  let stopped = false
  const save = () =>
    quietly(() => {
      writeFileSync(`${file}.tmp`, JSON.stringify({ ...about, seen: Date.now(), stopped, parts }), { mode: 0o600 })
      renameSync(`${file}.tmp`, file)
    })
  quietly(() => mkdirSync(files, { mode: 0o700 }))
  quietly(() => removeOldest(files))
  ctx.effect(() => {
    const heartbeat = setInterval(save, HEARTBEAT).unref()
    return () => {
      clearInterval(heartbeat)
      stopped = true
      save()
    }
  })
  save()
  return (part) => {
    /** @param {object} change */
    const set = (change) => {
      parts[part] = { ...parts[part], ...change }
      save()
    }
    // Until the part says otherwise: `ctx.inject` never calls back in a profile that lacks a service.
    set({ on: false, code: 'no-service' })
    return {
      on: () => set({ on: true, code: undefined, detail: undefined }),
      off: (code, detail) => set({ on: false, code, detail }),
      did: (code, { session, detail, ...facts } = {}) => set({ last: { code, time: Date.now(), session, detail, facts } }),
    }
  }
}

/** @param {string} folder */
function removeOldest(folder) {
  const files = readdirSync(folder).map((name) => ({ name, time: statSync(join(folder, name)).mtimeMs }))
  for (const { name } of files.sort((a, b) => b.time - a.time).slice(FILES_KEPT)) rmSync(join(folder, name))
}

/** @param {() => unknown} action */
function quietly(action) {
  try {
    action()
  } catch {
    // A full disk or a deleted folder costs the status, and nothing else.
  }
}
