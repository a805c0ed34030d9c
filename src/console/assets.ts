// Run from source, this bundles the page on first use. The build replaces the module with what it returns.
import { readFile } from 'node:fs/promises'
import { fileURLToPath } from 'node:url'
import { build } from 'esbuild'

const inProject = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url))

/** The page's files, by name. */
export async function loadAssets(): Promise<Record<string, string>> {
  const { outputFiles } = await build({
    entryPoints: ['main.tsx', 'styles/main.css', 'icon.svg'].map((file) => inProject(`src/console/page/${file}`)),
    entryNames: '[name]',
    outdir: '/',
    loader: { '.svg': 'copy' },
    banner: { js: `/*! Includes Preact.\n${await readFile(inProject('node_modules/preact/LICENSE'), 'utf8')}*/` },
    bundle: true,
    minify: true,
    format: 'esm',
    target: 'es2022',
    write: false,
  })
  return Object.fromEntries(outputFiles.map(({ path, text }) => [path.replace(/.*[\\/]/, ''), text]))
}
