import { expect, test } from 'vitest'
import { MemoryStorage } from '#dist/log/local/memory-storage.js'
import { MemoryCluster, openMemoryLog } from '#dist/log/local/memory.js'
import { logContract } from './contract.js'

const cluster = new MemoryCluster()

logContract(() => openMemoryLog(cluster))

test('a write to memory that throws changes nothing', () => {
  const storage = new MemoryStorage()
  storage.write((transaction) => ['c', 'a'].forEach((key) => transaction.put(key, Buffer.from(key))))
  const failing = ({ put, remove }) => {
    put('a', Buffer.from('changed'))
    put('b', Buffer.from('added'))
    remove('c')
    throw new Error('halfway')
  }
  expect(() => storage.write(failing)).toThrow('halfway')
  expect(storage.read((snapshot) => [...snapshot.scan('a', 'z')].map(String))).toEqual(['a', 'c'])
})
