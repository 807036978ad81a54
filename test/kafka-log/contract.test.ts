import pino from 'pino'
import { openKafkaLog } from '#dist/log/kafka/index.js'
import { logContract } from '../log/contract.js'
import { sharedBrokers } from '../support/kafka.js'

logContract(() => openKafkaLog({ brokers: sharedBrokers() }, pino({ level: 'silent' })))
