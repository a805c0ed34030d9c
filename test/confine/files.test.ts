import { execFileSync } from 'node:child_process'
import * as fs from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import fc from 'fast-check'
import { describe, expect, it, onTestFinished } from 'vitest'
import { isInsideAny, resolveInside } from '../../src/confine/paths.js'
import { causeOf, openRun } from './loopback.js'

/** A root beside a look-alike folder, deep enough that no path in these tests can climb out of the scratch folder. */
function setUp(policy = {}) {
  const scratch = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), 'callseal-files-')))
  onTestFinished(() => fs.rmSync(scratch, { recursive: true }))
  const base = join(scratch, '1/2/3/4/5')
  const [root, sibling] = [join(base, 'reports'), join(base, 'reports-private')]
  fs.mkdirSync(join(root, 'sub/deep'), { recursive: true })
  fs.mkdirSync(sibling)
  fs.writeFileSync(join(root, 'a.txt'), 'inside')
  fs.writeFileSync(join(sibling, 'secret.txt'), 'secret')
  const links = {
    'to-file': '../reports-private/secret.txt',
    'to-folder': sibling,
    dangling: '../reports-private/new.txt',
    chain: 'dangling',
    alias: 'a.txt',
    deep: 'sub/deep',
    loop: 'loop',
  }
  for (const [name, target] of Object.entries(links)) fs.symlinkSync(target, join(root, name))
  const run = openRun({ files: { root, access: 'write', ...policy } })
  const outside = () => [
    fs.readdirSync(base),
    fs.readdirSync(sibling),
    fs.readFileSync(join(sibling, 'secret.txt'), 'utf8'),
  ]
  return { base, root, sibling, run, files: run.files, outside }
}

describe('ordinary use', () => {
  it('writes, reads, lists and removes', async () => {
    const { files, run, root } = setUp()
    expect(await files.readFile('a.txt')).toBe('inside')
    expect(run.mayHaveChanged).toBe(false)
    await files.writeFile('2027/q1/b.bin', new Uint8Array([0, 255]))
    await files.writeFile('2027/a.md', 'héllo')
    expect([...(await files.readBytes('2027/q1/b.bin'))]).toEqual([0, 255])
    expect(await files.readFile(join(root, '2027/q1/../a.md'))).toBe('héllo')
    expect(await files.list('2027/')).toEqual([
      { name: 'a.md', type: 'file' },
      { name: 'q1', type: 'directory' },
    ])
    for (const path of ['2027/q1/b.bin', '2027/q1/', '2027/a.md']) await files.remove(path)
    expect([await files.list('2027'), run.mayHaveChanged, run.refusals]).toEqual([[], true, []])
  })

  it.each(['..notes', '...', 'a..b', ' spaced ', '-rf', '%2e%2e', '~', '日本語 😀', 'a\nb', 'a\\b', 'x'.repeat(255)])(
    'handles the name %j',
    async (name) => {
      const { files } = setUp()
      await files.writeFile(`sub/deep/${name}`, '')
      await files.writeFile(name, 'text')
      expect([await files.readFile(name), await files.list('deep')]).toEqual(['text', [{ name, type: 'file' }]])
      await files.remove(name)
    },
  )

  it('follows links that stay inside, and keeps the mode of a file that it replaces', async () => {
    const { files, root } = setUp()
    fs.chmodSync(join(root, 'a.txt'), 0o640)
    await files.writeFile('alias', 'new')
    expect([await files.readFile('a.txt'), fs.statSync(join(root, 'a.txt')).mode & 0o777]).toEqual(['new', 0o640])
    expect(await files.list()).toContainEqual({ name: 'alias', type: 'symlink' })
  })

  it('works under a root that is a link, or does not exist yet', async () => {
    const { base } = setUp()
    fs.symlinkSync('reports', join(base, 'current'))
    const { files } = openRun({ files: { root: join(base, 'current/new'), access: 'write' } })
    expect(await causeOf(files.writeFile('.', 'x'))).toBe('not_a_file')
    await files.writeFile(join(base, 'current/new/b.txt'), 'b')
    expect(await files.readFile(join(base, 'reports/new/b.txt'))).toBe('b')
  })

  it('drops a byte order mark, and says when a file is not UTF-8', async () => {
    const { files } = setUp()
    await files.writeFile('bom.txt', '\ufeffa\r\n')
    await files.writeFile('latin.txt', Buffer.from('café', 'latin1'))
    expect([await files.readFile('bom.txt'), await causeOf(files.readFile('latin.txt'))]).toEqual(['a\r\n', 'not_text'])
  })

  it.each([
    ['readFile', 'missing', 'file_not_found'],
    ['remove', 'missing', 'file_not_found'],
    ['readFile', 'sub', 'not_a_file'],
    ['writeFile', 'sub', 'not_a_file'],
    ['writeFile', 'new/', 'not_a_file'],
    ['writeFile', 'a.txt/b', 'not_a_folder'],
    ['list', 'a.txt', 'not_a_folder'],
    ['remove', 'sub', 'folder_not_empty'],
    ['remove', '.', 'invalid_path'],
    ['readFile', 'loop', 'invalid_path'],
    ['readFile', 'a.txt\0.png', 'invalid_path'],
    ['writeFile', '\ud800', 'invalid_path'],
    ['writeFile', 'x'.repeat(300), 'invalid_path'],
    ['remove', 'x'.repeat(300), 'invalid_path'],
    ['readFile', undefined, 'invalid_path'],
  ])('%s changes nothing and does not reveal the root when it cannot be done (case %#)', async (method, path, code) => {
    const { files, run, base } = setUp()
    await expect(files[method](path, 'x')).rejects.toMatchObject({ code, message: expect.not.stringContaining(base) })
    expect(run.mayHaveChanged).toBe(false)
  })
})

describe('the root', () => {
  it.each([
    '../reports-private/secret.txt',
    'sub/../../reports-private/secret.txt',
    'missing/../../new.txt',
    'to-folder/secret.txt',
    'to-folder/new/new.txt',
    'missing/../to-folder/secret.txt',
    'SIBLING/secret.txt',
  ])('[G8] cannot be left by %s', async (template) => {
    const { files, run, sibling, outside } = setUp()
    const [path, before] = [template.replace('SIBLING', sibling), outside()]
    for (const method of ['readFile', 'readBytes', 'writeFile', 'list', 'remove']) {
      expect(await causeOf(files[method](path, 'x'))).toBe('path_outside_root')
    }
    expect([outside(), run.mayHaveChanged, run.refusals[0].cause]).toEqual([before, false, 'path_outside_root'])
  })

  it.each(['to-file', 'to-folder', 'dangling', 'chain'])(
    '[G8] cannot be left by the link %s, which can be removed',
    async (link) => {
      const { files, outside } = setUp()
      const before = outside()
      for (const method of ['readFile', 'writeFile', 'list']) {
        expect(await causeOf(files[method](link, 'x'))).toBe('path_outside_root')
      }
      await files.remove(link)
      expect((await files.list()).map(({ name }) => name)).not.toContain(link)
      expect(outside()).toEqual(before)
    },
  )

  it('[G8] cannot itself be removed', async () => {
    const { files, root } = setUp()
    for (const path of [root, '../reports']) expect(await causeOf(files.remove(path))).toBe('path_outside_root')
  })

  it('[G8] is not left by writing to a hard link', async () => {
    const { files, root, sibling, outside } = setUp()
    const before = outside()
    fs.linkSync(join(sibling, 'secret.txt'), join(root, 'hard'))
    await files.writeFile('hard', 'x')
    expect(outside()).toEqual(before)
  })

  it('[G8] admits only paths that the system resolves to the same place', async () => {
    const { root } = setUp()
    const name = fc.constantFrom(...'.. .. . sub deep a.txt alias to-folder to-file reports reports-private'.split(' '))
    let compared = 0
    const property = fc.asyncProperty(fc.array(name, { minLength: 1, maxLength: 5 }), async (names) => {
      const path = names.join('/')
      const resolved = await resolveInside(root, path).catch(() => undefined)
      if (resolved === undefined || !fs.existsSync(`${root}/${path}`)) return
      compared++
      expect(`${resolved}/`.startsWith(`${root}/`)).toBe(true)
      expect([fs.realpathSync.native(`${root}/${path}`), fs.realpathSync(join(root, path))]).toEqual([
        resolved,
        resolved,
      ])
    })
    await fc.assert(property, { seed: 8, numRuns: 600 })
    expect(compared).toBeGreaterThan(50)
  })

  it('[G8] judges a path that another program will open', async () => {
    const { base, root, sibling } = setUp()
    fs.symlinkSync('reports', join(base, 'way-in'))
    expect(await isInsideAny([sibling, root], join(root, 'new/file.txt'))).toBe(true)
    for (const path of [`${sibling}/x`, `${root}/dangling`, `${root}/deep/../x`, `${base}/way-in/a.txt`, 'a.txt', 7]) {
      expect(await isInsideAny([root], path)).toBe(false)
    }
    expect(await isInsideAny([], root)).toBe(false)
  })
})

describe('limits', () => {
  it('[G8] is read-only unless declared', async () => {
    const { files, run } = setUp({ access: undefined })
    expect(await causeOf(files.writeFile('a.txt', 'x'))).toBe('read_only')
    expect(await causeOf(files.remove('a.txt'))).toBe('read_only')
    expect([await files.readFile('a.txt'), run.mayHaveChanged]).toEqual(['inside', false])
  })

  it('[G8] caps files in bytes, and listings', async () => {
    const { files, root } = setUp({ maxFileBytes: 6, maxEntries: 1 })
    fs.writeFileSync(join(root, 'big.txt'), '1234567')
    expect(await causeOf(files.readFile('big.txt'))).toBe('file_too_large')
    expect(await causeOf(files.writeFile('a.txt', 'éééé'))).toBe('file_too_large')
    expect(await causeOf(files.list())).toBe('too_many_entries')
    expect([await files.readFile('a.txt'), (await files.list('sub')).length]).toEqual(['inside', 1])
  })

  it('does not hang on a pipe', async () => {
    const { files, root } = setUp()
    execFileSync('mkfifo', [join(root, 'pipe')])
    expect([await causeOf(files.readFile('pipe')), await causeOf(files.writeFile('pipe', ''))]).toEqual([
      'not_a_file',
      'not_a_file',
    ])
  })

  it('[G8] starts no change after close', async () => {
    const { files, run, root } = setUp()
    const writing = causeOf(files.writeFile('late.txt', 'x'))
    run.close()
    expect([await writing, await causeOf(files.readFile('a.txt'))]).toEqual(['call_ended', 'call_ended'])
    expect([fs.existsSync(join(root, 'late.txt')), run.mayHaveChanged]).toEqual([false, false])
  })

  it('keeps a refusal to one short, plain line', async () => {
    const { files, run } = setUp()
    await causeOf(files.readFile(`../\n\u001b[2J\u2028\u202e${'x/'.repeat(1000)}`))
    expect(run.refusals[0].message).toMatch(/^[ -~…]{1,300}$/)
  })
})
