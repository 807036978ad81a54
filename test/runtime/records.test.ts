import { canonicalForm, loadSchemas, singleObjectHeader } from '#dist/codec/avro.js'
import { decodeRecord, encodeRecord, writerSchemas } from '#dist/codec/records.js'
import avro from 'avsc'
import { workflow } from 'odradek'
import { expect, test } from 'vitest'
import { createRig } from './rig.js'

test("the header is Avro's single-object one", () => {
  // The fingerprints of "null" and "int" in Avro's own test data.
  expect(singleObjectHeader('"null"').readBigInt64LE(2)).toBe(7195948357588979594n)
  expect(singleObjectHeader('"int"').readBigInt64LE(2)).toBe(8247732601305521295n)
  expect(singleObjectHeader('"int"').subarray(0, 2).toString('hex')).toBe('c301')
})

test("a plain Avro reader decodes history with only the claim's schemas", async () => {
  const rig = await createRig()
  const app = await rig.connect()
  await app.worker({ register: [workflow({ name: 'wait', run: (ctx) => ctx.receive('go') })] })
  await app.start('wait', { n: 1 })

  const [claim, ...rest] = await rig.records(rig.own('history'))
  const { schemas, formatVersion } = decodeRecord('Claim', claim.value)
  expect([formatVersion, schemas]).toEqual([1, writerSchemas()])
  const decoded = rest.map(({ value }) => {
    const schema = schemas.find((each) => singleObjectHeader(each).equals(value.subarray(0, 10)))
    return avro.Type.forSchema(JSON.parse(schema)).fromBuffer(value.subarray(10))
  })
  expect(decoded.flatMap((record) => record.events?.list ?? [])).toMatchObject([
    { 'odradek.Started': { name: 'wait', input: Buffer.from('j{"n":1}') } },
    { 'odradek.SignalAwaited': { name: 'go' } },
  ])
})

test('a record in an earlier schema is read through the schema that its claim carried', () => {
  const { fields, ...mark } = loadSchemas()('Mark').standard.schema()
  const earlier = avro.Type.forSchema({ ...mark, fields: [{ name: 'gone', type: 'string' }, fields[0]] })
  const bytes = Buffer.concat([
    singleObjectHeader(canonicalForm(earlier)),
    earlier.toBuffer({ gone: 'x', position: 5 }),
  ])
  expect(() => decodeRecord('Mark', bytes)).toThrow(/known schema/)
  expect(decodeRecord('Mark', bytes, [canonicalForm(earlier)])).toEqual({ position: 5, seenAt: null })
})

test('records that share a buffer, or outgrow it, come back whole', () => {
  const values = [10, 100_000, 50_000, 400_000, 10].map((length) => ({
    publishes: [{ id: 'x'.repeat(length), runId: 'run', step: 1 }],
  }))
  expect(values.map((value) => encodeRecord('Sent', value)).map((bytes) => decodeRecord('Sent', bytes))).toEqual(values)
})
