import { fileURLToPath } from 'node:url'
import ts from 'typescript'
import { expect, test } from 'vitest'

const inTypes = (name) => fileURLToPath(new URL(`types/${name}`, import.meta.url))

test('G3: hooks are typed from the schemas, and those that decide have no inert field', () => {
  const { options } = ts.getParsedCommandLineOfConfigFile(inTypes('tsconfig.json'), {}, ts.sys)
  const program = ts.createProgram([inTypes('inference.ts')], options)
  const file = program.getSourceFile(inTypes('inference.ts'))
  expect(file.text).toContain('expectTypeOf')
  const faults = ts.getPreEmitDiagnostics(program, file)
  expect(ts.formatDiagnostics(faults, ts.createCompilerHost(options))).toBe('')
})
