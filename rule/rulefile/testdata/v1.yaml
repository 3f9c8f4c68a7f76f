rules:
  - id: partner-reports
    description: Reports for partners in Zürich
    scope: tenant
    match: {endpoint: /reports/**, method: [GET, POST], version: "1.10"}
    except: {ip: 192.168.0.0/16}
    limit: 2500
    window: 1m
    burst: 50
    regions: {eu: 1, us: 2.5}
    costs:
      - {match: {endpoint: /reports/yearly}, cost: 10}
    overrides:
      - {match: {tenant: globex}, limit: 9000, expires: "2032-06-01T12:00:00Z", reason: audit}

  - id: monthly
    scope: key
    limit: 1000000
    window: month
    timezone: Europe/Zurich
    algorithm: fixed_window
    action: "off"
