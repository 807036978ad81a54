// The benchmark runs this before it measures a peer. Nothing else needs the peers' packages, which are large.
import { installDependencies, runTool } from './project.mjs'

installDependencies()
installDependencies('bench/peers')
runTool('tsc', '--project', 'bench/peers')
