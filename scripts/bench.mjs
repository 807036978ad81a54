import { buildLibrary, handOverTo, installDependencies, returnToUsersFolder, runTool } from './project.mjs'

installDependencies()
buildLibrary()
runTool('tsc', '--project', 'bench')
returnToUsersFolder()
await handOverTo('bench/dist/bench/main.js')
