-- wrk script: sends every Nth request to the blocking route, N being the argument (0 for never).
local every, sent, fast, slow

function init(args)
  every, sent = tonumber(args[1]), 0
  fast, slow = wrk.format("GET", "/"), wrk.format("GET", "/report")
end

function request()
  sent = sent + 1
  return (every > 0 and sent % every == 0) and slow or fast
end

-- A run with failed requests has no result.
function done(summary, latency)
  local e = summary.errors
  if e.connect + e.read + e.write + e.status + e.timeout == 0 then
    print(("result %.0f %.2f"):format(summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3))
  end
end
