package tiercache_test

import (
	"testing"

	"github.com/tiercache/tiercache/internal/redistest"
)

// Each promise has a group of tests, in a file of its own. A test that takes a
// fleet runs on miniredis and on a real server.

type group map[string]func(*fleet)

func (g group) run(t *testing.T) {
	t.Parallel()
	for name, test := range g {
		t.Run(name, func(t *testing.T) { onEachServer(t, test) })
	}
}

// A realGroup's tests need a server that they can kill or configure.
type realGroup map[string]func(*fleet, *redistest.Server)

func (g realGroup) run(t *testing.T) {
	t.Parallel()
	for name, test := range g {
		t.Run(name, func(t *testing.T) { onRealServer(t, test) })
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
		"no read before a likely miss":   tripsAfterInvalidation,
		"a claim that finds the value":   hitByClaim,
		"a queued call hides no value":   hitPastQueuedCall,
		"a claim that is not answered":   unansweredClaim,
		"either loader serves all reads": eitherLoader,
		"a missing key is remembered":    notFoundIsCached,
	}.run(t)
}

func TestInvalidationIsFinal(t *testing.T) {
	group{
		"against a stalled load":         staleLoads,
		"against a stalled Redis read":   staleRedisRead,
		"against a stalled claim":        staleClaimReply,
		"against a stalled fill":         staleFillReply,
		"of many keys at once":           massInvalidation,
		"by message, without a poll":     invalidationByMessage,
		"with a silent subscription":     silentSubscription,
		"with the poll overdue":          unsettledLink,
		"past the end of the log":        gapBeyondLog,
		"faster than the key loads":      invalidatedFasterThanLoaded,
		"with a rival always ahead":      alwaysLosing,
		"by a message of a later format": opaqueMessage,
		"spares the other keys":          otherKeysStay,
	}.run(t)
}

func TestNothingOutlivesTTL(t *testing.T) {
	group{
		"copied into memory late":       lateCopyExpires,
		"a life from TTLFor":            ttlFor,
		"a wall clock an hour off":      wrongWallClock,
		"a refresh makes nobody wait":   refreshInBackground,
		"a refresh that stores nothing": refreshStoresNothing,
		"a batch refreshes in parallel": batchRefreshesInParallel,
		"LocalTTL":                      localTTL,
		"jitter":                        jitter,
		"Forever":                       forever,
		"a release with a longer TTL":   shorterTTLWins,
	}.run(t)
}

func TestRedisOutage(t *testing.T) {
	realGroup{
		"killed":             killed,
		"black-holed":        blackHoled,
		"slow":               slowRedis,
		"out of memory":      outOfMemory,
		"down at the start":  downAtStart,
		"past LocalTTL":      outagePastLocalTTL,
		"Strict":             strict,
		"a slow dial":        slowDial,
		"one slow reply":     oneSlowReply,
		"a black hole Close": closeInBlackHole,
	}.run(t)
}

func TestRecovery(t *testing.T) {
	realGroup{
		"a deferred invalidation":    deferredInvalidation,
		"a cancelled context":        cancelledInvalidation,
		"a full deferred queue":      deferredOverflow,
		"Close delivers":             closeDelivers,
		"an older snapshot":          olderSnapshot,
		"a snapshot nobody saw fail": snapshotUnseen,
		"a counter set back":         counterSetBack,
		"FLUSHALL":                   flushAll,
		"SCRIPT FLUSH":               scriptFlush,
		"eviction":                   eviction,
		"a slow subscriber":          slowSubscriber,
		"late commands":              lateCommands,
		"repeated commands":          repeatedCommands,
	}.run(t)
}

func TestOriginFailure(t *testing.T) {
	group{
		"MaxLoads and MaxQueue":        overload,
		"abandoned loads are dropped":  abandonedLoads,
		"a queue does not hold a key":  queuedHolder,
		"LoadRate":                     loadRate,
		"the breaker opens and closes": breakerTrips,
		"the breaker and slow loads":   breakerSlowLoads,
		"the breaker and one bad key":  breakerOneBadKey,
		"StaleIfError":                 staleIfError,
		"StaleIfError and a hang":      staleOnDeadline,
		"Fallback":                     fallback,
		"failed refreshes back off":    refreshBacksOff,
		"waiting nodes do not queue":   waitersDoNotQueue,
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
		"two caches read each other":    mutualCaches,
		"sizes":                         sizeLimits,
		"Close during traffic":          closeDuringTraffic,
		"Close during a load":           closeDuringLoad,
	}.run(t)
}
