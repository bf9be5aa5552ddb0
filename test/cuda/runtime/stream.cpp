// Streams and events.
#include "stream.h"

struct CUstream_st : stand_in::STREAM {};

struct CUevent_st {
  stand_in::POINT record;
  bool is_timed = false;
};

namespace stand_in {
namespace {

auto& null_stream = Immortal<STREAM>();
auto& live_streams = Immortal<HANDLES<CUstream_st>>();
auto& live_events = Immortal<HANDLES<CUevent_st>>();
int streams_made = 0;

cudaError_t Create_event(cudaEvent_t* event, unsigned flags) {
  if (flags != cudaEventDefault && flags != cudaEventDisableTiming) return cudaErrorInvalidValue;
  *event = live_events.Create();
  (*event)->is_timed = flags == cudaEventDefault;
  return cudaSuccess;
}

cudaError_t Wait_for(STREAM& stream, const POINT& record) {
  if (!record.work && !record.capture) return cudaSuccess;
  if (record.capture && record.capture->streams.empty()) return stream.Invalidate(cudaErrorCapturedEvent);
  if (stream.capture && stream.capture != record.capture) {
    return stream.Invalidate(record.capture ? cudaErrorStreamCaptureMerge : cudaErrorStreamCaptureIsolation);
  }
  if (record.capture && !stream.capture) {
    if (&stream == &null_stream) return record.capture->streams[0]->Invalidate(cudaErrorStreamCaptureUnsupported);
    stream.capture = record.capture;
    stream.capture->streams.push_back(&stream);
    stream.last_node = record.node;
  }
  stream.Append(nullptr, {record});
  return cudaSuccess;
}

}  // namespace

POINT STREAM::Append(ACTION action, const std::vector<POINT>& after) {
  if (capture) {
    std::vector<size_t> inputs = {last_node};
    for (const POINT& point : after) inputs.push_back(point.node);
    last_node = capture->graph.nodes.size();
    capture->graph.nodes.push_back({std::move(action), number, inputs});
    return {nullptr, capture, last_node};
  }
  std::vector<WORK_PTR> inputs = {last_work};
  for (const POINT& point : after) inputs.push_back(point.work);
  last_work = Submit(number, std::move(action), inputs);
  return {last_work, nullptr, 0};
}

cudaError_t STREAM::Invalidate(cudaError_t error) {
  if (capture) capture->is_invalid = true;
  return error;
}

STREAM* Find_stream(CALL& call, cudaStream_t handle) {
  if (handle && !live_streams.Has(handle)) return nullptr;
  STREAM* stream = handle ? handle : &null_stream;
  call.Note("stream", stream->number);
  if (stream->capture) call.Note("captured");
  return stream;
}

}  // namespace stand_in

using namespace stand_in;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return Runtime_call(__func__, [&](CALL& call) {
    if (flags != cudaStreamNonBlocking) Fatal("only streams made with cudaStreamNonBlocking are supported");
    *stream = live_streams.Create();
    (*stream)->number = ++streams_made;
    call.Note("stream", streams_made);
    return cudaSuccess;
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return Stream_call(__func__, stream, [&](CALL&, STREAM& queue) {
    if (queue.capture) return queue.Invalidate(cudaErrorStreamCaptureUnsupported);
    return live_streams.Destroy(stream) ? cudaSuccess : cudaErrorInvalidResourceHandle;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return Stream_call(__func__, stream, [&](CALL&, STREAM& queue) {
    if (queue.capture) return queue.Invalidate(cudaErrorStreamCaptureUnsupported);
    if (const cudaError_t error = Refuse_during_capture()) return error;
    Run_until(queue.last_work);
    return cudaSuccess;
  });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return Stream_call(__func__, stream, [&](CALL&, STREAM& queue) {
    if (queue.capture) return queue.Invalidate(cudaErrorStreamCaptureUnsupported);
    if (!queue.last_work || queue.last_work->is_done) return cudaSuccess;
    Run_a_little();
    return cudaErrorNotReady;
  });
}

cudaError_t cudaDeviceSynchronize() {
  return Runtime_call(__func__, [&](CALL&) {
    if (const cudaError_t error = Refuse_during_capture()) return error;
    Run_everything();
    return cudaSuccess;
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return Stream_call(__func__, stream, [&](CALL&, STREAM& queue) {
    if (!live_events.Has(event)) return cudaErrorInvalidResourceHandle;
    return flags == 0 ? Wait_for(queue, event->record) : cudaErrorInvalidValue;
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return Runtime_call(__func__, [&](CALL&) { return Create_event(event, cudaEventDefault); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return Runtime_call(__func__, [&](CALL&) { return Create_event(event, flags); });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return Runtime_call(__func__,
                      [&](CALL&) { return live_events.Destroy(event) ? cudaSuccess : cudaErrorInvalidResourceHandle; });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return Stream_call(__func__, stream, [&](CALL&, STREAM& queue) {
    if (!live_events.Has(event)) return cudaErrorInvalidResourceHandle;
    event->record = queue.Append(nullptr);
    return cudaSuccess;
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return Runtime_call(__func__, [&](CALL&) {
    if (!live_events.Has(event)) return cudaErrorInvalidResourceHandle;
    if (const cudaError_t error = Refuse_during_capture()) return error;
    if (event->record.capture) return cudaErrorCapturedEvent;
    Run_until(event->record.work);
    return cudaSuccess;
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return Runtime_call(__func__, [&](CALL&) {
    for (cudaEvent_t event : {start, end}) {
      if (!live_events.Has(event) || !event->is_timed) return cudaErrorInvalidResourceHandle;
      if (event->record.capture) return cudaErrorCapturedEvent;
      if (!event->record.work) return cudaErrorInvalidResourceHandle;
      if (!event->record.work->is_done) return cudaErrorNotReady;
    }
    const auto elapsed = end->record.work->end_time - start->record.work->end_time;
    *milliseconds = std::chrono::duration<float, std::milli>(elapsed).count();
    return cudaSuccess;
  });
}
