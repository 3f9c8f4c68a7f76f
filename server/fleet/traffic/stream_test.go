package traffic

import "testing"

func TestStream_DisconnectsSlowSubscriber(t *testing.T) {
	stream := NewStream(nil)
	frames, _ := stream.subscribe()
	for range maxQueuedFrames + 1 {
		stream.publishFrame()
	}
	frameCount := 0
	for range frames {
		frameCount++
	}
	if frameCount != maxQueuedFrames {
		t.Errorf("frame count = %d, expected %d", frameCount, maxQueuedFrames)
	}
}
