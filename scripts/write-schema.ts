import { writeFileSync } from 'node:fs'
import { manifestJsonSchema } from '../src/gateway/manifest/manifest-schema.js'

writeFileSync('callseal.schema.json', `${JSON.stringify(manifestJsonSchema(), null, 2)}\n`)
