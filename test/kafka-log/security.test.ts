import { realpath } from 'node:fs/promises'
import path from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import tls from 'node:tls'
import { AclOperationTypes, AclPermissionTypes, AclResourceTypes, ResourcePatternTypes } from 'kafkajs'
import pino from 'pino'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { eventually, join, records, uniqueName, watch } from '../log/contract/fixture.js'
import { startKafka } from '../support/kafka.js'
import { freePort, LOOPBACK } from '../support/ports.js'
import { run, scratchDir } from '../support/processes.js'
import { findJava } from '../support/programs.js'
import { connectStock, createTopic, failureOf, open } from './fixture.js'

const PASSWORD = 'correct-horse'
const SASL_SESSION_MS = 4000
let kafka, keys, ca, ports

const at = (listener) => [`${LOOPBACK}:${ports[listener]}`]
const plain = (username, password = PASSWORD) => ({ mechanism: 'plain', username, password })
const secure = (config) => ({ brokers: at('SECURE'), ssl: { ca }, sasl: plain('admin'), ...config })

beforeAll(async () => {
  keys = await scratchDir('keys')
  const keystore = path.join(keys.path, 'broker.p12')
  const keytool = path.join(path.dirname(await realpath(await findJava())), 'keytool')
  const entry = ['-keystore', keystore, '-storepass', PASSWORD, '-alias', 'broker']
  await run(keytool, ['-genkeypair', ...entry, '-keyalg', 'EC', '-dname', 'CN=broker', '-ext', `san=ip:${LOOPBACK}`])
  ca = Buffer.from(await run(keytool, ['-exportcert', '-rfc', ...entry]))

  ports = {}
  for (const name of ['PLAINTEXT', 'SECURE', 'ASTRAY', 'CONTROLLER', 'unused']) ports[name] = await freePort()
  const listener = (name, port = ports[name]) => `${name}://${LOOPBACK}:${port}`
  const login = (module, options) => `org.apache.kafka.common.security.${module} required ${options};`
  const users = `user_admin="${PASSWORD}" user_guest="${PASSWORD}"`
  kafka = await startKafka({
    settings: {
      listeners: ['PLAINTEXT', 'SECURE', 'ASTRAY', 'CONTROLLER'].map((name) => listener(name)).join(),
      'advertised.listeners': [listener('PLAINTEXT'), listener('SECURE'), listener('ASTRAY', ports.unused)].join(),
      'controller.quorum.voters': `1@${LOOPBACK}:${ports.CONTROLLER}`,
      'listener.security.protocol.map': 'PLAINTEXT:PLAINTEXT,SECURE:SASL_SSL,ASTRAY:PLAINTEXT,CONTROLLER:PLAINTEXT',
      'sasl.enabled.mechanisms': 'PLAIN,OAUTHBEARER',
      'listener.name.secure.plain.sasl.jaas.config': login('plain.PlainLoginModule', users),
      'listener.name.secure.oauthbearer.sasl.jaas.config': login(
        'oauthbearer.OAuthBearerLoginModule',
        'unsecuredLoginStringClaim_sub="admin"',
      ),
      'connections.max.reauth.ms': SASL_SESSION_MS,
      'ssl.keystore.type': 'PKCS12',
      'ssl.keystore.location': keystore,
      'ssl.keystore.password': PASSWORD,
      'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
      'super.users': 'User:ANONYMOUS;User:admin',
    },
  })
}, 120_000)

afterAll(async () => {
  await kafka?.stop()
  await keys?.remove()
})

function unsignedToken() {
  const now = Math.floor(Date.now() / 1000)
  const parts = [{ alg: 'none' }, { sub: 'admin', iat: now - 1, exp: now + 600 }]
  return `${parts.map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.')}.`
}

function ownMechanism({ saslAuthenticate }) {
  const message = Buffer.from(`\0admin\0${PASSWORD}`)
  const request = { encode: () => Buffer.concat([Buffer.of(0, 0, 0, message.length), message]) }
  return { authenticate: () => saslAuthenticate({ request, response: { decode: (raw) => raw, parse: () => true } }) }
}

const oauthBearerProvider = async () => ({ value: unsignedToken() })
const socketFactory = ({ host, port, onConnect }) => tls.connect({ host, port, ca }, onConnect)

test.each([
  ['a password', true, () => ({})],
  ['a token provider', true, () => ({ sasl: { mechanism: 'oauthbearer', oauthBearerProvider } })],
  ['an authentication provider', true, () => ({ sasl: { mechanism: 'plain', authenticationProvider: ownMechanism } })],
  ['a secure context', false, () => ({ ssl: { secureContext: tls.createSecureContext({ ca }) } })],
  ['a socket factory', false, () => ({ ssl: undefined, socketFactory })],
])('every kind of connection works with %s', async (_name, usesThread, config) => {
  const lines = []
  const log = await open(secure(config()), pino({ level: 'debug' }, { write: (line) => lines.push(line) }))
  const [place] = await createTopic(log)
  const member = join(log, uniqueName(), place.topic, 'a')
  const follower = watch(log, place, 0)
  await log.append(place, records('a'))
  await (await log.openWriter(uniqueName())).transact([{ place, records: records('b') }])
  await follower.reaches(['a', 'b'])
  await member.sees('a')

  const logged = lines.join('')
  expect(logged).toContain('kafkajs: ')
  expect(logged).not.toContain(PASSWORD)
  expect(logged.includes('heartbeats run on the main thread')).toBe(!usesThread)
})

test('connections outlive their SASL sessions', async () => {
  const log = await open(secure())
  const [place] = await createTopic(log)
  const member = join(log, uniqueName(), place.topic, 'a')
  const writer = await log.openWriter(uniqueName())
  await writer.append(place, records('a'))
  await member.sees('a')
  await sleep(SASL_SESSION_MS + 100)
  expect(await writer.append(place, records('b'))).toBe(1)
  await eventually(async () => expect(await member.membership.confirm()).toBe(true))
  expect(member).toMatchObject({ evictions: 0, errors: [] })
})

test.each([
  [
    'a wrong password',
    () => secure({ sasl: plain('admin', 'battery-staple') }),
    /Invalid username.*credentials in sasl/,
  ],
  ['a wrong mechanism', () => secure({ sasl: { ...plain('admin'), mechanism: 'scram-sha-512' } }), /the mechanism/],
  ['no credentials', () => secure({ sasl: undefined }), /needs no credentials/],
  ['no TLS', () => secure({ ssl: undefined }), /needs no TLS/],
  ['an unknown certificate', () => secure({ ssl: true }), /self.signed certificate.*ssl\.ca/],
  ['needless TLS', () => ({ brokers: at('PLAINTEXT'), ssl: true }), /uses TLS/],
  ['needless credentials', () => ({ brokers: at('PLAINTEXT'), sasl: plain('admin') }), /remove sasl/],
  ['a wrong advertised address', () => ({ brokers: at('ASTRAY') }), /advertised\.listeners/],
])('%s is explained', async (_name, config, explanation) => {
  const error = await failureOf(open(config()))
  expect(error.code).toBe('CONFIG')
  expect(error.message).toMatch(explanation)
  expect(error.message).toContain(config().brokers[0])
  expect(error.message).not.toMatch(/correct-horse|battery-staple/)
})

test('each denial names the ACL that is lacking', async () => {
  const [place] = await createTopic(await open(secure()))
  const [writable] = await createTopic(await open(secure()))
  const { topic } = place
  const allow = (resourceType, resourceName, operation) => ({
    resourceType,
    resourceName,
    operation,
    resourcePatternType: ResourcePatternTypes.LITERAL,
    principal: 'User:guest',
    host: '*',
    permissionType: AclPermissionTypes.ALLOW,
  })
  const admin = await connectStock((stock) => stock.admin(), at('PLAINTEXT'))
  await admin.createAcls({
    acl: [
      allow(AclResourceTypes.TOPIC, topic, AclOperationTypes.DESCRIBE),
      allow(AclResourceTypes.TOPIC, writable.topic, AclOperationTypes.WRITE),
      allow(AclResourceTypes.TRANSACTIONAL_ID, 'allowed', AclOperationTypes.WRITE),
    ],
  })
  const guest = await open(secure({ sasl: plain('guest') }))
  const writer = await eventually(() => guest.openWriter('allowed'))
  await createTopic(guest, { topic })

  const batches = [writable, place].map((each) => ({ place: each, records: records('a') }))
  const denials = [
    [() => guest.append(place, records('a')), `Write on topic "${topic}"`],
    [() => writer.transact(batches), `Write on topic "${topic}"`],
    [() => guest.read(place, 0), `Read on topic "${topic}"`],
    [() => guest.trim(place, 0), `Delete on topic "${topic}"`],
    [() => guest.topicSettings(topic), `DescribeConfigs on topic "${topic}"`],
    [() => createTopic(guest, { topic: 'new' }), 'Create and Describe on topic "new"'],
    [() => guest.openWriter('other'), 'Write on transactional id "other"'],
    [() => guest.committedOffsets('readers', topic), 'Read on group "readers"'],
  ]
  for (const [call, acl] of denials) {
    expect(await failureOf(call())).toMatchObject({ kind: 'denied', message: expect.stringContaining(acl) })
  }
  for (const { errors } of [watch(guest, place, 0), join(guest, 'readers', topic, 'a')]) {
    await eventually(() => expect(errors).toMatchObject([{ kind: 'denied', message: expect.stringContaining('Read') }]))
  }
})
