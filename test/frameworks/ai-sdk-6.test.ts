import * as ai from 'ai'
import { MockLanguageModelV3 } from 'ai/test'
import { describeAiSdk } from './ai-sdk-suite.js'

describeAiSdk('6', ai, MockLanguageModelV3)
