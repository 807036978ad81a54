import { buildLibrary, installDependencies, runTool } from './project.mjs'

installDependencies()
// Checks `src`, and makes the declarations that the rest is checked against.
buildLibrary()
// `bench/peers` needs the peers' packages, so `npm run build:peers` checks it, as does every run that measures one.
for (const project of ['examples', 'bench', 'scripts', 'test/support']) runTool('tsc', '--noEmit', '--project', project)
