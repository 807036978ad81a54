import type { KafkaConfig, Mechanism } from 'kafkajs'
import { LogError } from '../../log.js'
import { Cluster } from '../net/cluster.js'
import { asBuffer, Link, type Port } from './link.js'
import { RemoteMember } from './remote-member.js'
import { Session } from './session.js'
import type { KeeperSettings, KeeperSide, MemberSide } from './sides.js'

const PINGS_PER_STALL = 60

/** Keeps every membership of one log alive, from the far end of `port`. Gives a function that stops it. */
export function startKeeper(port: Port, settings: KeeperSettings): () => void {
  const memberships = new Map<number, { session: Session; member: RemoteMember }>()
  const logins = new Map<number, (request: Buffer) => Promise<Buffer>>()
  let loginCount = 0

  const link: Link<MemberSide> = new Link<MemberSide>(port, {
    join(id, group, topic) {
      const member = new RemoteMember(id, link, () => pingsMissed > PINGS_PER_STALL)
      memberships.set(id, { member, session: new Session(cluster, member, group, topic) })
    },
    rejoin(id, status) {
      if (status) memberships.get(id)?.member.noteStatus(status)
      memberships.get(id)?.session.rejoin()
    },
    confirm: async (id) => memberships.get(id)?.session.confirm() ?? false,
    commit: async (id, offsets) => memberships.get(id)?.session.commit(offsets),
    async leave(id) {
      await memberships.get(id)?.session.leave()
      memberships.delete(id)
    },
    saslStep: (login, request) => logins.get(login)!(asBuffer(request)),
  } satisfies KeeperSide)

  let pingsMissed = 0
  const pinger = setInterval(() => {
    if (pingsMissed++ > 0) return
    link.call('ping').then(
      () => (pingsMissed = 0),
      () => {},
    )
  }, settings.stallMaxMs / PINGS_PER_STALL)

  const relay: Mechanism['authenticationProvider'] = ({ host, port: brokerPort, saslAuthenticate }) => ({
    async authenticate() {
      const login = loginCount++
      const response = { decode: (bytes: Buffer) => bytes, parse: (bytes: Buffer) => bytes }
      logins.set(login, async (bytes) => (await saslAuthenticate({ request: { encode: () => bytes }, response }))!)
      await link.call('authenticate', login, { host, port: brokerPort }).finally(() => logins.delete(login))
    },
  })

  const config: KafkaConfig = { ...settings.config, brokers: () => link.call('brokers') }
  if (settings.relayedMechanism) config.sasl = { mechanism: settings.relayedMechanism, authenticationProvider: relay }
  const cluster = new Cluster(
    config,
    settings.seeds,
    (fields, message) => settings.debug && link.tell('debug', fields, message),
  )

  return () => {
    clearInterval(pinger)
    cluster.close()
    link.break(new LogError('closed', 'The log is closed.'))
  }
}
