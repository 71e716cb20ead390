// The mistakes that hopper.cu can be told to make.
#pragma once

enum class Bug {
  kNone,
  kTooManyArrivalsExpected,
  kTooManyBytesExpected,
  kRegistersKept,
  kNoBarrierAfterInit,
  kBoxOverruns,
  kReadBeforeBarrier,
  kReleasedBeforeWait,
  kStoreAfterArrival,
  kOwnCopyNotAwaited,
  kPhaseNotAwaited,
  kBarrierOverwritten,
  kNoFenceAfterStores,
  kOnlyOneWriterFences,
  kFenceOnlyForGlobalMemory,
  kFenceBeforeCopiesEnd,
  kNoFenceBeforeBox,
  kSumsReadBeforeWait,
  kWaitLetsGroupPass,
  kNoFenceAfterScaling,
  kFragmentChangedBeforeWait,
  kNoFenceAfterFragment,
};
