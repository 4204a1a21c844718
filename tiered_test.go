package tiercache_test

import "testing"

// Each promise has a group of tests, in a file of its own. A test that takes a
// fleet runs on miniredis and on a real server.

type group map[string]func(*fleet)

func (g group) run(t *testing.T) {
	t.Parallel()
	for name, test := range g {
		t.Run(name, func(t *testing.T) { onEachServer(t, test) })
	}
}

func TestOneLoad(t *testing.T) {
	group{
		"a stampede on eight nodes":      stampede,
		"a query slower than the lease":  slowHolder,
		"waiters are woken by a message": wokenByMessage,
		"a dead holder is replaced":      deadHolder,
		"overlapping batches":            overlappingBatches,
		"a batch is one trip, one load":  batchTrips,
		"either loader serves all reads": eitherLoader,
		"a missing key is remembered":    notFoundIsCached,
	}.run(t)
}

func TestInvalidationIsFinal(t *testing.T) {
	group{
		"against a stalled load":         staleLoads,
		"against a stalled Redis read":   staleRedisRead,
		"against a stalled fill":         staleFillReply,
		"of many keys at once":           massInvalidation,
		"by message, without a poll":     invalidationByMessage,
		"with a silent subscription":     silentSubscription,
		"past the end of the log":        gapBeyondLog,
		"faster than the key loads":      invalidatedFasterThanLoaded,
		"with a rival always ahead":      alwaysLosing,
		"by a message of a later format": opaqueMessage,
		"spares the other keys":          otherKeysStay,
	}.run(t)
}

func TestNothingOutlivesTTL(t *testing.T) {
	group{
		"copied into memory late":     lateCopyExpires,
		"a life from TTLFor":          ttlFor,
		"a wall clock an hour off":    wrongWallClock,
		"a refresh makes nobody wait": refreshInBackground,
		"LocalTTL":                    localTTL,
		"jitter":                      jitter,
		"Forever":                     forever,
		"a release with a longer TTL": shorterTTLWins,
	}.run(t)
}

func TestYouGetWhatWasLoaded(t *testing.T) {
	group{
		"rich values in every tier":  richValues,
		"results are private":        resultsArePrivate,
		"two shapes side by side":    twoShapes,
		"a new Version":              newVersion,
		"odd keys and values":        oddKeys,
		"foreign data":               foreignData,
		"types of key":               keyTypes,
		"prefixes and names isolate": namespaces,
		"Peek":                       peek,
	}.run(t)
}

func TestEverythingIsBounded(t *testing.T) {
	group{
		"the first caller cancels":      firstCallerCancels,
		"a waiter's own deadline":       waiterDeadline,
		"the load goes wrong":           loadGoesWrong,
		"LoadTimeout":                   loadTimeout,
		"a loader reads another key":    nestedLoad,
		"a loader reads a queued key":   nestedQueuedLoad,
		"a loader reads its own key":    ownKey,
		"two loaders read each other's": mutualLoaders,
		"sizes":                         sizeLimits,
		"Close during traffic":          closeDuringTraffic,
		"Close during a load":           closeDuringLoad,
	}.run(t)
}
