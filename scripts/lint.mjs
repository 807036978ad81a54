import { buildLibrary, installDependencies, runTool } from './project.mjs'

installDependencies()
// The rules that use types see `odradek` through its built declarations.
buildLibrary()
runTool('oxlint', '--type-aware', '--deny-warnings', ...process.argv.slice(2))
